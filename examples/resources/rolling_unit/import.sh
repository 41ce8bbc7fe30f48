#!/bin/sh
# The unit's name, then any one of its hosts as [USER@]ADDRESS[:PORT].
terraform import rolling_unit.web web.service/192.0.2.11
