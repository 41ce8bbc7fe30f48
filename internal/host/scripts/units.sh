# shellcheck shell=sh
# Starts, stops and reloads units.
#
# A task is a oneshot that leaves nothing running, such as a migration.
# Two lists of units, with spaces between, wait for the next reload_daemon:
#
#   STOP_AFTER_RELOAD  units that refused to stop
#   NEWLY_LINKED       units that may have got an alias

# ctl ARGUMENT...
ctl() { systemctl "$SCOPE" --no-pager --no-ask-password "$@" 8>&-; }

# unit_property NAME UNIT
unit_property() { ctl show --property="$1" --value -- "$2"; }

# is_running UNIT
is_running() {
	case $(unit_property ActiveState "$1") in
	active | reloading) return 0 ;;
	*) return 1 ;;
	esac
}

# is_task UNIT
is_task() {
	[ "$(unit_property Type "$1")" = oneshot ] || return 1
	[ "$(unit_property RemainAfterExit "$1")" != yes ] || [ -z "$(unit_property ExecStop "$1")" ]
}

# refuses_stop UNIT
refuses_stop() { [ "$(unit_property RefuseManualStop "$1")" = yes ]; }

# is_reloadable UNIT
# Is also true of a stopped unit, which reload_unit starts.
is_reloadable() { ! is_running "$1" || [ "$(unit_property CanReload "$1")" = yes ]; }

# check_reloadable UNIT
check_reloadable() {
	is_reloadable "$1" || fail "$1 cannot be reloaded; give it an ExecReload=, or use on_change = \"restart\""
}

# check_loaded UNIT...
check_loaded() {
	for checked; do
		load_state=$(unit_property LoadState "$checked")
		[ "$load_state" = loaded ] || fail "systemd cannot load $checked: it is $load_state"
	done
}

# reset_failed UNIT...
# After a crash loop, systemd's start limit would refuse even a good revision.
reset_failed() { ctl reset-failed -- "$@" 2>/dev/null || :; }

# set_job_timeout SECONDS
# Sets JOB_TIMEOUT, the limit of each later start, restart and reload. A oneshot has no limit of its own.
set_job_timeout() { JOB_TIMEOUT=$1; }

# run_job VERB UNIT...
run_job() {
	verb=$1
	shift
	job_status=0
	timeout "${JOB_TIMEOUT:-0}" systemctl "$SCOPE" --no-ask-password "$verb" -- "$@" 8>&- || job_status=$?
	case $job_status in
	0) return 0 ;;
	124) fail "$* did not $verb within ${JOB_TIMEOUT:-0}s; raise health.timeout if it needs longer" ;;
	esac
	check_loaded "$@"
	exit 1
}

# start_units UNIT...
start_units() {
	reset_failed "$@"
	run_job start "$@"
}

# start_in_background UNIT
start_in_background() { ctl start --no-block -- "$1" 2>/dev/null || :; }

# stop_unit UNIT
# Stops a socket together with its service.
stop_unit() {
	case $1 in
	*.socket) services=$(unit_property Triggers "$1") ;;
	*) services= ;;
	esac
	stop_status=0
	set -f
	# shellcheck disable=SC2086 # A list of units.
	ctl stop -- "$1" $services || stop_status=$?
	set +f
	# The status 5 means that systemd has no such unit.
	if [ "$stop_status" != 0 ] && [ "$stop_status" != 5 ]; then
		refuses_stop "$1" || exit 1
		STOP_AFTER_RELOAD="${STOP_AFTER_RELOAD:-} $1"
	fi
	reset_failed "$1"
}

# restart_units UNIT...
restart_units() {
	# systemd refuses to restart a socket while its service runs.
	case $1 in
	*.socket) stop_unit "$1" ;;
	esac
	reset_failed "$@"
	run_job restart "$@"
}

# restart_if_stopped UNIT
restart_if_stopped() { is_running "$1" || restart_units "$1"; }

# reload_unit UNIT
reload_unit() {
	if is_running "$1"; then
		run_job reload "$1"
	else
		start_units "$1"
	fi
}

# apply_action ACTION UNIT
# ACTION is start, restart, reload or reload-or-restart.
apply_action() {
	case $1 in
	start) start_units "$2" ;;
	restart) restart_units "$2" ;;
	reload) reload_unit "$2" ;;
	reload-or-restart) if is_reloadable "$2"; then reload_unit "$2"; else restart_units "$2"; fi ;;
	*) fail "unknown action: $1" ;;
	esac
}

# apply_action_gently ACTION UNIT
# Does not run a task again. A unit with RefuseManualStop= is at most reloaded.
apply_action_gently() {
	if is_task "$2"; then
		reset_failed "$2"
	elif ! refuses_stop "$2"; then
		apply_action "$1" "$2"
	elif is_reloadable "$2"; then
		reload_unit "$2"
	fi
}

# apply_action_if_running ACTION UNIT
apply_action_if_running() { ! is_running "$2" || apply_action_gently "$1" "$2"; }

# restart_if_socket_started UNIT MARK KNOWN
# Prints the mark and restarts the unit, if a socket has started the unit. KNOWN is "true" if that is known already.
restart_if_socket_started() {
	if [ "$3" = false ]; then
		if ! is_running "$1" || is_task "$1"; then
			return 0
		fi
		case $(unit_property TriggeredBy "$1") in
		*.socket*) ;;
		*) return 0 ;;
		esac
	fi
	echo "$2"
	restart_units "$1"
}

# Has systemd read the unit files again, and does nothing else.
reload_unit_files() { ctl daemon-reload; }

# note_if_unit_file_changes PATH STORE
# Sets UNIT_FILE_CHANGES if the store's copy is not what is installed.
note_if_unit_file_changes() { cmp -s "$1" "$RECORD_DIR/$2$1" || UNIT_FILE_CHANGES=yes; }

# reload_daemon_if_needed UNIT
# NeedDaemonReload goes by times of modification, so it is trusted only where this script has changed no unit file or link.
reload_daemon_if_needed() {
	if [ -n "${UNIT_FILE_CHANGES:-}${NEWLY_LINKED:-}" ] || [ "$(unit_property NeedDaemonReload "$1")" != no ]; then
		reload_daemon false
	fi
}

# reload_daemon KEEP_RUNNING
# At a reload, systemd can overwrite the state of a running unit with the state of its new alias,
# and so lose the unit's processes: https://github.com/systemd/systemd/issues/38817.
# Such a unit is stopped for the reload. If KEEP_RUNNING is "true", the script fails instead.
reload_daemon() {
	paused=
	for unit in ${NEWLY_LINKED:-}; do
		aliases=$(print_new_aliases "$unit")
		if [ -z "$aliases" ] || ! is_running "$unit" || is_task "$unit" || refuses_stop "$unit"; then
			continue
		fi
		if [ "$1" = true ]; then
			for name in $aliases; do
				rm -f "$UNIT_DIR/$name"
			done
			fail "$unit must be restarted to take its alias; set on_change = \"restart\", and change triggers in the same apply"
		fi
		ctl stop -- "$unit"
		paused="$paused $unit"
	done
	NEWLY_LINKED=
	reload_unit_files
	# A unit with RefuseManualStop= can be stopped now that the file with that setting has gone.
	for unit in ${STOP_AFTER_RELOAD:-}; do
		ctl stop -- "$unit" || ctl kill -- "$unit"
	done
	# shellcheck disable=SC2086 # A list of units.
	[ -z "$paused" ] || start_units $paused
}
