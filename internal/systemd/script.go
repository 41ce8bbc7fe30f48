package systemd

import (
	"fmt"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/remote"
)

// script is shell text. Every value goes in as a quoted word, so nothing that
// a user wrote is ever run.
type script struct{ strings.Builder }

// add appends a line. Each argument is a string or a list of strings.
func (s *script) add(format string, args ...any) {
	words := make([]any, len(args))
	for i, arg := range args {
		list, ok := arg.([]string)
		if !ok {
			list = []string{fmt.Sprint(arg)}
		}
		quoted := make([]string, len(list))
		for j, word := range list {
			quoted[j] = remote.Quote(word)
		}
		words[i] = strings.Join(quoted, " ")
	}
	fmt.Fprintf(s, format+"\n", words...)
}

// each appends a line that acts on a list, unless the list is empty.
func (s *script) each(format string, list []string) {
	if len(list) > 0 {
		s.add(format, list)
	}
}

func (s *script) line(text string) { _, _ = s.WriteString(text + "\n") }

// StateDirectory holds the records of system units.
const StateDirectory = "/var/lib/rolling"

const systemScope = `
state=` + StateDirectory + `
scope=--system
`

const userScope = `
state=$HOME/.local/state/rolling
scope=--user
XDG_RUNTIME_DIR=/run/user/$(id -u)
export XDG_RUNTIME_DIR
`

// helpers work in $dir, the owner's directory. Below it, a copy of a file is
// at the file's own path.
const helpers = `
set -eu
umask 077
fail() { printf '%s\n' "$*" >&2; exit 1; }
ctl() { systemctl "$scope" --no-pager --no-ask-password "$@" 8>&-; }
exists() { [ -e "$1" ] || [ -L "$1" ]; }
# These two spare a process, of which a roll's every step would start several.
need() { [ -d "$1" ] || mkdir -p "$1"; }
discard() { ! exists "$1" || rm -f "$1"; }
flush() { sync "$1" 2>/dev/null || :; }
# A script goes on when its client is killed, so the next one waits for it.
alone() {
	need "$state/units"
	exec 8>>"$state/busy"
	flock -w 120 8 || fail "an earlier change is still running on this host"
}
save() {
	need "$dir"
	printf '%s\n' "$1" >"$dir/record.new"
	flush "$dir/record.new"
	mv -f "$dir/record.new" "$dir/record"
}
# keep PATH STORE
keep() {
	discard "$2$1"
	if exists "$1"; then
		mkdir -p "$2${1%/*}"
		cp -pP "$1" "$2$1"
	fi
}
# put PATH STORE: replaces the file in one step, or removes it if the store has none.
put() {
	new="${1%/*}/.rolling-new"
	discard "$new"
	if [ -f "$2$1" ] && [ ! -L "$2$1" ] && same "$1" "$2"; then
		: # So a file that could not be replaced does not block the way back.
	elif exists "$2$1"; then
		(umask 022 && need "${1%/*}/")
		cp -pP "$2$1" "$new"
		flush "$new"
		mv -fT "$new" "$1"
	else
		rm -f "$1"
		case $1 in */systemd/*.d/*) rmdir "${1%/*}" 2>/dev/null || : ;; esac
	fi
}
same() {
	[ -f "$1" ] && [ ! -L "$1" ] && cmp -s "$1" "$2$1" &&
		set -- $(stat -c '%a:%u:%g' "$1" "$2$1") && [ $# = 2 ] && [ "$1" = "$2" ]
}
prop() { ctl show --property="$1" --value -- "$2"; }
running() { case $(prop ActiveState "$1") in active | reloading) ;; *) return 1 ;; esac; }
loaded() {
	load=$(prop LoadState "$1")
	[ "$load" = loaded ] || fail "systemd cannot load $1: it is $load"
}
# A crash loop leaves a start limit behind, which would refuse the good release.
reset() { ctl reset-failed -- "$1" 2>/dev/null || :; }
halt() {
	case $1 in *.socket) served=$(prop Triggers "$1") ;; *) served= ;; esac
	set -f
	ctl stop -- "$1" $served || [ $? = 5 ]
	set +f
	reset "$1"
}
# job VERB UNIT: waits for up to $patience seconds, as a oneshot has no limit of its own.
job() {
	timeout "${patience:-0}" systemctl "$scope" --no-ask-password "$1" -- "$2" 8>&- && return
	[ $? != 124 ] || fail "$2 did not $1 within ${patience}s; raise health.timeout if it needs longer"
	loaded "$2"
	exit 1
}
start() {
	reset "$1"
	job start "$1"
}
restart() {
	# A socket cannot be restarted under its running service.
	case $1 in *.socket) halt "$1" ;; esac
	reset "$1"
	job restart "$1"
}
reload() { if running "$1"; then job reload "$1"; else start "$1"; fi; }
reloadable() { ! running "$1" || [ "$(prop CanReload "$1")" = yes ]; }
reload_or_restart() { if reloadable "$1"; then reload "$1"; else restart "$1"; fi; }
# Only reenable drops the links of an earlier [Install] section.
enable() { for unit; do ctl --quiet --no-reload reenable -- "$unit"; done; }
linked() { for link; do [ -L "$link" ] || return 1; done; }
disable() { for unit; do ctl --quiet --no-reload disable -- "$unit" 2>/dev/null || :; done; }
`
