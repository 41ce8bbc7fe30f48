package scripts

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

func run(t *testing.T, s *Script) string {
	t.Helper()
	shell := exec.CommandContext(t.Context(), "sh")
	shell.Stdin = strings.NewReader(s.String())
	output, err := shell.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return string(output)
}

// The compiler cannot check the names that Go code passes to Call.
func TestEveryCallHasAFunctionAndEveryFunctionIsCalled(t *testing.T) {
	callPattern := regexp.MustCompile(`\.\s*Call\((?:ctx, )?"(\w+)"`)
	all := new(Script)
	err := filepath.WalkDir("../..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := os.ReadFile(path) //nolint:gosec // The repository's own files.
		for _, match := range callPattern.FindAllStringSubmatch(string(source), -1) {
			if _, found := library()[match[1]]; !found {
				t.Errorf("%s calls %s, which no file defines", path, match[1])
			}
			all.Call(match[1])
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	text := all.String()
	for name, f := range library() {
		if !strings.Contains(text, f.text) {
			t.Errorf("nothing calls %s", name)
		}
	}
}

func TestTheFilesHoldOnlyFunctionsWithDistinctNames(t *testing.T) {
	names, _ := fs.Glob(files, "*.sh")
	count := 0
	for _, name := range names {
		content, _ := files.ReadFile(name)
		source := strings.ReplaceAll(string(content), "\r\n", "\n")
		if rest := definitionPattern.ReplaceAllString(commentPattern.ReplaceAllString(source, ""), ""); strings.TrimSpace(rest) != "" {
			t.Errorf("%s has code that is never sent: %s", name, rest)
		}
		if !reflect.DeepEqual(parse(source), parse(strings.ReplaceAll(source, "\n", "\r\n"))) {
			t.Errorf("%s gives other functions with CRLF", name)
		}
		count += strings.Count(source, "() {")
	}
	if count != len(library()) {
		t.Errorf("%d definitions give %d functions", count, len(library()))
	}
}

func TestAScriptHasOnlyTheFunctionsThatItNeeds(t *testing.T) {
	want := library()["remove_file"].text + library()["path_exists"].text + "remove_file 'a'\nremove_file 'b' '1'\n"
	if got := Call("remove_file", "a").Call("remove_file", []string{"b"}, []string{}, 1).String(); got != want {
		t.Errorf("got %s", got)
	}
}

func TestAFileIsInstalledAndRestored(t *testing.T) {
	const content = "it's $(false) `false` \\n %s\n\n"
	state := t.TempDir()
	path := filepath.Join(t.TempDir(), "a 'b' $c")
	if err := os.WriteFile(path, []byte("original"), 0o600); err != nil {
		t.Fatal(err)
	}
	begin := func() *Script { return Call("use_system_scope", state).Call("use_record_dir", "units/owner") }
	want := func(content string) {
		t.Helper()
		got, _ := os.ReadFile(path)
		if info, err := os.Stat(path); err != nil || string(got) != content || info.Mode() != 0o600 {
			t.Fatalf("got %q, %v, %v", got, info, err)
		}
	}

	s := begin().Call("use_stage", "files-1").Call("stage_text", path, content)
	s.Call("inherit_staged_mode", path, "", "keep", 0o644, "other mode", 0o644)
	s.Call("keep_copy", path, "originals").Call("install_copy", path, "files-1")
	s.Call("print_edited", "files-1", path+"-gone", path)
	if got := run(t, s); got != "other mode\n0 \n" {
		t.Errorf("it printed %q", got)
	}
	want(content)

	s = begin().Call("remove_stores_except", "files-2", "").Call("print_lost_copies", "files-1", path)
	if got := run(t, s.Call("restore_copy", path, "backup-1", "originals")); got != "lost\n" {
		t.Errorf("it printed %q", got)
	}
	want("original")
}
