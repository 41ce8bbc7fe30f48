# shellcheck shell=sh
# Gets artifacts onto the host, and keeps each once, whichever revisions and owners use it.
#
# STATE_DIR/artifacts/DIGEST holds:
#
#   partial   what has arrived so far
#   content   the whole file, once its digest is proven. The copies in the stores are hard links to it
#   checked   an empty file with the content's time of modification, by which a later edit shows
#   lock      held during a transfer, which may outlive its client
#
# An artifact stays while a store links to it, or while an owner's file "wanted" names it.

# use_artifact DIGEST
# Sets ARTIFACT, the artifact's directory.
use_artifact() { ARTIFACT=$STATE_DIR/artifacts/$1; }

# shellcheck disable=SC3013 # POSIX has -nt and -ot since 2024, and every sh had them before.
has_artifact() {
	[ -f "$ARTIFACT/content" ] &&
		[ -f "$ARTIFACT/checked" ] &&
		! [ "$ARTIFACT/content" -nt "$ARTIFACT/checked" ] &&
		! [ "$ARTIFACT/content" -ot "$ARTIFACT/checked" ]
}

# print_size PATH
# Prints 0 if there is no such file.
print_size() { if [ -f "$1" ]; then stat -c %s "$1"; else echo 0; fi; }

# want_artifacts DIGEST...
# Replaces the owner's list, and deletes what only the earlier list kept.
want_artifacts() {
	if [ $# = 0 ]; then
		remove_file "$RECORD_DIR/wanted"
	else
		ensure_dir "$RECORD_DIR"
		# When a write fails, dash only says "I/O error". cat gives the reason, such as a full disk.
		echo "$*" | cat >"$RECORD_DIR/wanted"
		remove_unused_artifacts
	fi
}

remove_unused_artifacts() {
	[ -d "$STATE_DIR/artifacts" ] || return 0
	wanted=$(cat "$STATE_DIR"/units/*/wanted 2>/dev/null || :)
	for artifact_dir in "$STATE_DIR"/artifacts/*; do
		case $wanted in
		*"${artifact_dir##*/}"*) ;;
		*) [ "$(stat -c %h "$artifact_dir/content" 2>/dev/null || echo 0)" -gt 1 ] || rm -rf "$artifact_dir" ;;
		esac
	done
	remove_empty_dir "$STATE_DIR/artifacts"
}

# print_artifact_progress DIGEST
# Prints "whole", or how many bytes have arrived.
print_artifact_progress() {
	use_artifact "$1"
	if has_artifact; then echo whole; else print_size "$ARTIFACT/partial"; fi
}

# print_artifact_size DIGEST
# Prints 0 unless the host has the whole artifact.
print_artifact_size() {
	use_artifact "$1"
	if has_artifact; then print_size "$ARTIFACT/content"; else echo 0; fi
}

# print_damaged_artifact DIGEST PATH STORE
# Prints "damaged" if the store's copy has been edited since its digest was proven.
print_damaged_artifact() {
	use_artifact "$1"
	# shellcheck disable=SC3013 # As in has_artifact.
	if [ "$ARTIFACT/content" -ef "$RECORD_DIR/$3$2" ] && ! has_artifact; then
		echo damaged
	fi
}

# need_room PATH BYTES
# Fails unless the path's file system has room for the bytes, beside all that this script has asked for before.
# Sets ROOM_ID for the file system with that id. One MiB is left for records and small files.
need_room() {
	room_dir=$1
	until [ -d "$room_dir/" ]; do
		room_dir=${room_dir%/*}
	done
	# shellcheck disable=SC2046 # stat prints four words: the id, the block size, and the free and total blocks.
	set -- "$1" "$2" $(stat -fc '%i %S %a %b' "$room_dir/")
	room_needed=0
	eval "room_needed=\$((\${ROOM_$3:-1048576} + $2))"
	eval "ROOM_$3=$room_needed"
	# Some file systems in memory report no size.
	if [ "$6" != 0 ] && [ $(($4 * $5)) -lt "$room_needed" ]; then
		fail "there is no room for $1: its file system has $(($4 * $5 / 1048576)) MiB free, and this update needs $(((room_needed + 1048575) / 1048576)) MiB there; free some space"
	fi
}

# need_room_for_original PATH
need_room_for_original() { need_room "$RECORD_DIR" "$(print_size "$1")"; }

# need_room_for_transfer DIGEST BYTES PATH
# Asks for the room that a missing artifact needs: for the rest of the transfer, and for the installed file.
need_room_for_transfer() {
	use_artifact "$1"
	if ! has_artifact; then
		need_room "$STATE_DIR" $(($2 - $(print_size "$ARTIFACT/partial")))
		need_room "$3" "$2"
	fi
}

# need_room_to_install PATH STORE
need_room_to_install() { same_as_copy "$1" "$2" || need_room "$1" "$(print_size "$RECORD_DIR/$2$1")"; }

# lock_artifact DIGEST SECONDS
# Waits for a transfer that a killed run has left. The lock is on descriptor 9.
lock_artifact() {
	use_artifact "$1"
	ensure_dir "$ARTIFACT"
	exec 9>>"$ARTIFACT/lock"
	flock -w "$2" 9 || fail "an earlier transfer of the file is still running"
}

# Prints the SHA-256 digest of its input. OpenSSL uses the processor's instructions for that, and older coreutils do not.
print_digest() {
	if command -v openssl >/dev/null; then
		openssl dgst -sha256 -r
	else
		sha256sum
	fi
}

# accept_artifact DIGEST_LINE
# Keeps the partial file as the content if the line starts with the artifact's digest. Otherwise prints the other digest.
accept_artifact() {
	[ -n "$1" ] || fail "cannot compute a digest; install sha256sum"
	if [ "${1%% *}" != "${ARTIFACT##*/}" ]; then
		rm -f "$ARTIFACT/partial"
		echo "${1%% *}"
		return
	fi
	flush "$ARTIFACT/partial"
	touch -r "$ARTIFACT/partial" "$ARTIFACT/checked"
	mv -f "$ARTIFACT/partial" "$ARTIFACT/content"
}

# receive_artifact DIGEST OFFSET BYTES
# Reads the file from standard input, from the offset on. Prints what accept_artifact prints.
receive_artifact() {
	lock_artifact "$1" 120
	! has_artifact || return 0
	truncate --size="$2" "$ARTIFACT/partial"
	cat >>"$ARTIFACT/partial"
	arrived=$(print_size "$ARTIFACT/partial")
	[ "$arrived" = "$3" ] || fail "only $arrived of $3 bytes were written"
	accept_artifact "$(print_digest <"$ARTIFACT/partial")"
}

# send_artifact DIGEST OFFSET
send_artifact() {
	use_artifact "$1"
	has_artifact || fail "it has no intact copy"
	tail -c "+$(($2 + 1))" "$ARTIFACT/content"
}

# download_artifact DIGEST URL MOST_BYTES SECONDS
# Prints what accept_artifact prints. The URL may be signed, so it shows in the arguments of no process.
download_artifact() {
	lock_artifact "$1" "$4"
	! has_artifact || return 0
	command -v curl >/dev/null || fail "the host has no curl; install it, for example in prepare"
	remove_file "$ARTIFACT/partial"
	# A server need not announce the size. So the download is cut off before it fills the disk.
	# shellcheck disable=SC2046 # stat prints three words: the block size, and the free and total blocks.
	set -- "$@" $(stat -fc '%S %a %b' "$ARTIFACT")
	most_bytes=$3
	too_large="it is larger than 1 GiB, the limit for a file"
	if [ "$7" != 0 ] && [ $(($5 * $6 - 1048576)) -lt "$3" ]; then
		most_bytes=$(($5 * $6 - 1048576))
		too_large="there is no room for it: the file system of $STATE_DIR has $(($5 * $6 / 1048576)) MiB free; free some space"
	fi
	[ "$most_bytes" -gt 0 ] || fail "$too_large"
	curl_status=0
	curl_error=$(
		trap '' XFSZ
		ulimit -f $((most_bytes / 512 + 1))
		printf 'url = "%s"\n' "$2" | curl --config - --output "$ARTIFACT/partial" --fail --silent --show-error --globoff \
			--location --proto =http,https --netrc-optional --retry 2 --connect-timeout 30 --speed-limit 1 --speed-time 60 \
			--max-time "$4" --max-filesize "$most_bytes" 2>&1
	) || curl_status=$?
	if [ "$curl_status" = 63 ] || [ "$(print_size "$ARTIFACT/partial")" -gt "$most_bytes" ]; then
		curl_status=63
		curl_error=$too_large
	fi
	if [ "$curl_status" != 0 ]; then
		remove_file "$ARTIFACT/partial"
		# Advice of several lines follows an error about a certificate.
		curl_cause=$(printf '%s\n' "$curl_error" | sed -n '/^curl: (/p')
		fail "$(printf '%s\n' "${curl_cause:-$curl_error}" | tail -n 1)"
	fi
	# An older curl makes no file for an empty reply.
	: >>"$ARTIFACT/partial"
	accept_artifact "$(print_digest <"$ARTIFACT/partial")"
}

# stage_artifact DIGEST PATH
# Gives its content to an empty staged file that has its owner and its mode.
# Hard links share their owner and mode, so an artifact that a store holds with others is copied.
stage_artifact() {
	use_artifact "$1"
	has_artifact || fail "the host's copy of $2 has gone; apply again"
	staged=$STAGE_DIR$2
	attributes=$(stat -c '%a:%u:%g' "$staged")
	case $(stat -c '%h %a:%u:%g' "$ARTIFACT/content") in
	*" $attributes") ;;
	"1 "*) set_attributes "$ARTIFACT/content" "$attributes" ;;
	*)
		# Once the copy is made, its room no longer counts as free. The subshell keeps it from being counted twice.
		(need_room "$STATE_DIR" "$(print_size "$ARTIFACT/content")")
		cp -p --reflink=auto "$ARTIFACT/content" "$ARTIFACT/partial"
		set_attributes "$ARTIFACT/partial" "$attributes"
		accept_artifact "$1"
		;;
	esac
	# shellcheck disable=SC3013 # As in has_artifact.
	[ "$ARTIFACT/content" -ef "$staged" ] || ln -f "$ARTIFACT/content" "$staged"
	start_stamp "$2"
}

# set_attributes PATH MODE:UID:GID
# The owner goes first, as chown clears the setuid bit.
set_attributes() {
	chown "${2#*:}" "$1"
	chmod "0${2%%:*}" "$1"
}
