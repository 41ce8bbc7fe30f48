# shellcheck shell=sh
# Describes installed files for an import, and changes nothing.

# print_copy_details PATH STORE
# Prints "ACCESS:MODE:UID:USER:GID:GROUP:SIZE" of the file's copy. ACCESS is "public" or "private".
print_copy_details() {
	access=private
	if others_may "$RECORD_DIR/$2$1" 4 && everyone_can_read "$1"; then
		access=public
	fi
	stat -c "$access:%a:%u:%U:%g:%G:%s" "$RECORD_DIR/$2$1"
}

# everyone_can_read PATH
# Is false of a file that is in a private directory, whatever its own mode.
everyone_can_read() {
	others_may "$1" 4 || return 1
	ancestor=${1%/*}
	while [ -n "$ancestor" ]; do
		others_may "$ancestor" 1 || return 1
		ancestor=${ancestor%/*}
	done
}

# others_may PATH BIT
# Is true if the mode gives other users the permission: 4 to read a file, or 1 to enter a directory.
others_may() {
	permissions=0$(stat -Lc %a "$1" 2>/dev/null) || return 1
	[ $((permissions & $2)) != 0 ]
}
