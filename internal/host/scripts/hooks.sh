# shellcheck shell=sh
# Reads and writes the marks that say how far a rollout's hooks have come. NAME stands for the resource.

# print_hook_mark NAME
print_hook_mark() { [ ! -f "$STATE_DIR/hooks/$1" ] || cat "$STATE_DIR/hooks/$1"; }

# save_hook_mark NAME MARK
save_hook_mark() {
	ensure_dir "$STATE_DIR/hooks"
	printf '%s\n' "$2" >"$STATE_DIR/hooks/$1.new"
	flush "$STATE_DIR/hooks/$1.new"
	mv -f "$STATE_DIR/hooks/$1.new" "$STATE_DIR/hooks/$1"
}

# remove_hook_mark NAME
remove_hook_mark() {
	rm -f "$STATE_DIR/hooks/$1" "$STATE_DIR/hooks/$1.new"
	remove_empty_dir "$STATE_DIR/hooks"
}
