#!/bin/sh
set -e
mkdir -p /srv/web
hostname >/srv/web/index.html
cat >/etc/systemd/system/web.service <<UNIT
[Service]
ExecStart=/usr/bin/python3 -m http.server 8080 --directory /srv/web
DynamicUser=yes
[Install]
WantedBy=multi-user.target
UNIT
systemctl enable --now web.service
