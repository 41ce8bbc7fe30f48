# shellcheck shell=sh
# A unit whose file is the host's own, as from a package.
#
# UNIT_FILE is the path at which an owner would install the unit.
# HIDDEN is "true" if the owner has a file there now, which hides the host's own.

# find_host_unit UNIT_FILE HIDDEN
# Sets `host_unit` to the host's own file of the unit.
find_host_unit() {
	name=${1##*/}
	if [ "$2" = false ]; then
		host_unit=$(unit_property FragmentPath "$name")
		[ ! -f "$host_unit" ] || return 0
	fi
	kind=${SCOPE#--}
	for file in "$name" "${name%%@*}@.${name##*.}"; do
		for dir in "$RECORD_DIR/originals${1%/*}" "/usr/local/lib/systemd/$kind" "/usr/lib/systemd/$kind" "/lib/systemd/$kind"; do
			host_unit=$dir/$file
			[ ! -f "$host_unit" ] || return 0
		done
	done
	fail "the host has no $name of its own; set content, or install the unit's package, as with prepare"
}

# print_host_unit UNIT_FILE HIDDEN
print_host_unit() {
	find_host_unit "$1" "$2"
	cat "$host_unit"
}

# stage_host_unit UNIT_FILE HIDDEN
# Copies the host's own file beside the staged drop-ins, for verify_unit. That copy is never installed.
stage_host_unit() {
	find_host_unit "$1" "$2"
	ensure_dir "$STAGE_DIR${1%/*}"
	cat "$host_unit" >"$STAGE_DIR$1"
}

# set_host_unit_enabled UNIT ENABLED
# Changes no link of a unit that is as wanted already, or that cannot be enabled, such as a static or a generated unit.
set_host_unit_enabled() {
	case $2:$(ctl is-enabled -- "$1" 2>/dev/null || :) in
	true:disabled)
		ctl --quiet --no-reload enable -- "$1"
		NEWLY_LINKED="${NEWLY_LINKED:-} $1"
		;;
	false:enabled) disable_units "$1" ;;
	esac
}
