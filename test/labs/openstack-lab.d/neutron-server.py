"""Starts Neutron with less work for each request, and the same answers.

Neutron has one process, and every test that builds a server waits for it.
"""

import sys

# This import comes first, as it makes the standard library cooperative.
from neutron.cmd.eventlet import server
from neutron.plugins.ml2 import ovo_rpc
from sqlalchemy import orm
from sqlalchemy.orm import strategies

# Zed loads a row's children with subqueries, which SQLAlchemy builds anew for
# each request. SELECT IN loads the same rows, and is built once.
orm.RelationshipProperty.strategy_for(lazy='subquery')(strategies.SelectInLoader)

# Each changed object is read again to be sent to the agents, and the lab has none.
ovo_rpc._ObjectChangeHandler.handle_event = lambda *args, **kwargs: None

sys.exit(server.main())
