# shellcheck shell=sh
# Writes a revision's files into a new store, from which install_copy takes them later.
#
# INSTALLED is the path, within RECORD_DIR, of the copy of the file that is installed now.
# It is "" if the owner does not have the file yet.

# use_stage STORE
# Sets STAGE_DIR.
use_stage() { STAGE_DIR=$RECORD_DIR/$1; }

# Keeps the login user's units running after the logout.
ensure_linger() {
	user=$(id -un)
	[ -e "/var/lib/systemd/linger/$user" ] ||
		loginctl --no-ask-password enable-linger "$user" 2>/dev/null ||
		sudo -n loginctl enable-linger "$user" 2>/dev/null ||
		fail "the units of $user would stop at logout; run as root there: loginctl enable-linger $user"
}

# check_not_masked UNIT_FILE
check_not_masked() {
	if [ -L "$1" ] && [ "$(readlink "$1")" = /dev/null ]; then
		fail "${1##*/} is masked; unmask it first"
	fi
}

# check_installable PATH...
check_installable() {
	for path; do
		[ ! -d "$path" ] || fail "$path is a directory"
		ancestor=${path%/*}
		until path_exists "${ancestor:-/}"; do
			ancestor=${ancestor%/*}
		done
		if [ ! -d "$ancestor/" ] || [ ! -w "$ancestor/" ]; then
			fail "$path cannot be installed: ${ancestor:-/} is not a directory that can be written"
		fi
	done
}

# stage_text PATH TEXT
# printf is built into the shell, so the content shows in the arguments of no process.
stage_text() {
	ensure_dir "$STAGE_DIR${1%/*}"
	# When a write fails, dash only says "I/O error". cat gives the reason, such as a full disk.
	{ printf %s "$2" >"$STAGE_DIR$1"; } 2>/dev/null || printf %s "$2" | cat >"$STAGE_DIR$1"
}

# stage_base64 PATH BASE64
stage_base64() {
	ensure_dir "$STAGE_DIR${1%/*}"
	printf %s "$2" | base64 -d >"$STAGE_DIR$1"
}

# find_original PATH INSTALLED
# Sets `original` to the file that was at the path before the owner took it. There may be no such file.
find_original() {
	original=$1
	if [ -n "$2" ]; then
		original=$RECORD_DIR/originals$1
		# The copy of a link may dangle. The installed file has the owner and the mode of the link's target.
		[ ! -L "$original" ] || original=$RECORD_DIR/$2
	fi
}

# set_staged_owner PATH INSTALLED OWNER GROUP
# An empty OWNER or GROUP is taken from the original.
set_staged_owner() {
	find_original "$1" "$2"
	if [ -f "$original" ]; then
		# Only root can give a file away.
		chown --reference="$original" "$STAGE_DIR$1" || [ "$SCOPE" = --user ]
	fi
	[ -z "$3" ] || chown -- "$3" "$STAGE_DIR$1"
	[ -z "$4" ] || chgrp -- "$4" "$STAGE_DIR$1"
}

# set_staged_mode PATH MODE
# MODE is a number in the shell's arithmetic: 420 and 0644 are the same.
set_staged_mode() { chmod "0$(($2 >> 9 & 7))$(($2 >> 6 & 7))$(($2 >> 3 & 7))$(($2 & 7))" "$STAGE_DIR$1"; }

# inherit_staged_mode PATH INSTALLED RULE USUAL_MODE MARK NEW_MODE
# Gives the file the mode of the original, or else NEW_MODE, less any permission that the installed file lacks.
# With the RULE "private", a file that everyone could read is left to its owner alone.
# Prints the mark if the result is not USUAL_MODE.
inherit_staged_mode() {
	find_original "$1" "$2"
	mode=$6
	if [ -f "$original" ]; then
		mode=0$(stat -Lc %a "$original")
	fi
	if [ "$3" = private ] && [ $((mode & 4)) != 0 ]; then
		mode=$((mode & 0700))
	fi
	if [ -n "$2" ] && [ -f "$RECORD_DIR/$2" ]; then
		installed_mode=0$(stat -c %a "$RECORD_DIR/$2")
		mode=$((mode & installed_mode))
	fi
	set_staged_mode "$1" "$mode"
	[ $((mode)) = $(($4)) ] || echo "$5"
}
