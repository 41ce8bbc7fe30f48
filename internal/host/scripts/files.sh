# shellcheck shell=sh
# Installs files, and keeps copies of them.
#
# A STORE is a directory in RECORD_DIR, such as "originals" or "files-0a1b2c3d".
# It holds each copy under the file's full path: originals/etc/app.conf.
#
# A rollback must work on a full disk (P8). So where a new file cannot be written,
# these functions reuse the blocks of the old file, or link to the copy.

# path_exists PATH
# Is also true of a dangling link.
path_exists() { [ -e "$1" ] || [ -L "$1" ]; }

# ensure_dir DIR
# The test saves a process in the usual case, as does the test in remove_file.
ensure_dir() { [ -d "$1" ] || mkdir -p "$1"; }

# ensure_public_dir DIR
ensure_public_dir() { [ -d "$1/" ] || (umask 022 && mkdir -p "$1/"); }

# remove_file PATH
remove_file() { ! path_exists "$1" || rm -f "$1"; }

# remove_empty_dir DIR
remove_empty_dir() { rmdir "$1" 2>/dev/null || :; }

# flush PATH
flush() { sync "$1" 2>/dev/null || :; }

# same_as_copy PATH STORE
# Is true of a regular file with the content, mode and owner of its copy.
same_as_copy() {
	[ -f "$1" ] || return 1
	[ ! -L "$1" ] || return 1
	matches_stamp "$1" "$2" || cmp -s "$1" "$RECORD_DIR/$2$1" || return 1
	# shellcheck disable=SC2046 # stat prints one word for each file.
	set -- $(stat -c '%a:%u:%g' "$1" "$RECORD_DIR/$2$1")
	[ $# = 2 ] && [ "$1" = "$2" ]
}

# A stamp spares a refresh from reading an artifact and its copy. It describes both files as they were when they were last
# known to be equal. Any write to a file moves its ctime. That of the copy is left out, as a new hard link moves it too.
# Without a stamp that matches, the files are compared. So a stamp that cannot be written is no error.

# start_stamp PATH
# Has install_copy keep a stamp for the path from now on.
start_stamp() { { ensure_dir "$RECORD_DIR/stamps${1%/*}" && touch "$RECORD_DIR/stamps$1"; } 2>/dev/null || :; }

# print_stamp PATH STORE
print_stamp() { TZ=UTC0 stat -c '%i %s %z' "$1" && TZ=UTC0 stat -c '%i %s %y' "$RECORD_DIR/$2$1"; }

# matches_stamp PATH STORE
matches_stamp() { [ -s "$RECORD_DIR/stamps$1" ] && print_stamp "$1" "$2" 2>/dev/null | cmp -s - "$RECORD_DIR/stamps$1"; }

# renew_stamp PATH STORE
renew_stamp() { [ ! -f "$RECORD_DIR/stamps$1" ] || { print_stamp "$1" "$2" >"$RECORD_DIR/stamps$1"; } 2>/dev/null || :; }

# keep_copy PATH STORE
# Copies the file into the store. If the file does not exist, the store is left with no copy.
keep_copy() {
	copy=$RECORD_DIR/$2$1
	if [ ! -L "$copy" ] && same_as_copy "$1" "$2" 2>/dev/null; then
		return 0
	fi
	remove_file "$copy"
	if path_exists "$1"; then
		ensure_dir "${copy%/*}"
		cp -pP "$1" "$copy"
	fi
}

# back_up_if_edited PATH STORE BACKUP_STORE
back_up_if_edited() { same_as_copy "$1" "$2" || keep_copy "$1" "$3"; }

# install_copy PATH STORE
# Replaces the file atomically, or removes the file if the store has no copy.
install_copy() {
	copy=$RECORD_DIR/$2$1
	temporary=${1%/*}/.rolling-new
	remove_file "$temporary"
	if ! path_exists "$copy"; then
		remove_file "$1"
		return
	fi
	# An equal file is left alone, so a file that an update could not replace does not block the rollback.
	if [ -f "$copy" ] && [ ! -L "$copy" ] && same_as_copy "$1" "$2"; then
		renew_stamp "$1" "$2"
		return
	fi
	ensure_public_dir "${1%/*}"
	if copy_error=$(cp -pP "$copy" "$temporary" 2>&1); then
		flush "$temporary"
		mv -fT "$temporary" "$1"
		renew_stamp "$1" "$2"
		return
	fi
	remove_file "$temporary"
	case $copy_error in
	*"No space"* | *"quota"*) ;;
	*) fail "$copy_error" ;;
	esac
	if ! overwrite_in_place "$1" "$copy" 2>/dev/null; then
		{ ln -P "$copy" "$temporary" && mv -fT "$temporary" "$1"; } 2>/dev/null || fail "$copy_error"
	fi
}

# restore_copy PATH BACKUP_STORE STORE
# The backup holds only the files that had been edited. The others come from the store.
restore_copy() {
	if path_exists "$RECORD_DIR/$2$1"; then
		install_copy "$1" "$2"
	else
		install_copy "$1" "$3"
	fi
}

# overwrite_in_place PATH SOURCE
# Refuses a file with a second hard link, which would change too.
overwrite_in_place() {
	[ ! -L "$2" ] &&
		[ "$(stat -c '%h %F' "$1")" = "1 regular file" ] &&
		chmod 600 "$1" &&
		chown --reference="$2" "$1" &&
		cat "$2" 1<>"$1" &&
		truncate --reference="$2" "$1" &&
		chmod --reference="$2" "$1"
}

# write_public_file PATH TEXT
# Writes a small file that anyone may read.
write_public_file() {
	temporary=${1%/*}/.rolling-new
	ensure_public_dir "${1%/*}"
	remove_file "$temporary"
	if (umask 022 && printf %s "$2" >"$temporary") 2>/dev/null; then
		flush "$temporary"
		mv -fT "$temporary" "$1"
	else
		remove_file "$temporary"
		printf %s "$2" 1<>"$1"
		truncate --size="${#2}" "$1"
	fi
}

# write_if_missing PATH TEXT
write_if_missing() { path_exists "$1" || write_public_file "$1" "$2"; }

# print_edited STORE PATH...
# Prints one line with the index, from 0, of each path that differs from its copy.
print_edited() {
	store=$1
	shift
	index=0
	for path; do
		same_as_copy "$path" "$store" || printf '%s ' "$index"
		index=$((index + 1))
	done
	echo
}

# print_existence PATH...
# Prints "yes" or "no" for each path.
print_existence() {
	for path; do
		if path_exists "$path"; then echo yes; else echo no; fi
	done
}

# print_missing_dirs DIR
# Prints the directories that `mkdir -p DIR` would make. A NUL ends each, as a path may hold a line break.
print_missing_dirs() {
	ancestor=$1
	until path_exists "$ancestor/"; do
		printf '%s\0' "$ancestor"
		ancestor=${ancestor%/*}
	done
}

# print_lost_copies STORE PATH...
# Prints "lost" for each path of which the store has no copy.
print_lost_copies() {
	store=$1
	shift
	for path; do
		[ -f "$RECORD_DIR/$store$path" ] || echo lost
	done
}

# print_copy_in_base64 PATH STORE
print_copy_in_base64() { base64 <"$RECORD_DIR/$2$1"; }

# check_copy_content PATH STORE BASE64 MESSAGE
# Fails with the message if the store has a copy with other content.
check_copy_content() {
	[ -f "$RECORD_DIR/$2$1" ] || return 0
	printf %s "$3" | base64 -d | cmp -s - "$RECORD_DIR/$2$1" || fail "$4"
}
