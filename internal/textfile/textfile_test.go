package textfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRead(t *testing.T) {
	for name, tc := range map[string]struct{ content, want string }{
		"empty":              {"", ""},
		"one byte":           {"a", "a"},
		"UTF-8":              {"é\r\n", "é\r\n"},
		"UTF-8 with a mark":  {"\ufeffé\n", "é\n"},
		"only a mark":        {"\ufeff", ""},
		"little-endian":      {"\xff\xfe\xe9\x00\n\x00", "é\n"},
		"big-endian":         {"\xfe\xff\x00\xe9\x00\n", "é\n"},
		"a surrogate pair":   {"\xff\xfe\x3d\xd8\x00\xde", "\U0001f600"},
		"cut in a character": {"\xff\xfea\x00b", "a\ufffd"},
		"Latin-1":            {"caf\xe9", "caf\xe9"},
		"a mark further on":  {"a\n\ufeffb", "a\n\ufeffb"},
		"long":               {"\xff\xfe" + strings.Repeat("a\x00", 10_000), strings.Repeat("a", 10_000)},
	} {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte(tc.content), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := Read(path); got != tc.want || err != nil {
			t.Errorf("%s: got %.40q, %v; want %.40q", name, got, err, tc.want)
		}
	}
	if _, err := Read(filepath.Join(t.TempDir(), "missing")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file: got %v", err)
	}
}

func TestDecodeJoined(t *testing.T) {
	const want = "[S]\r\nK=a\ufeff\r\n[T]\r\n"
	if got := DecodeJoined("\ufeff[S]\r\nK=a\ufeff\r\n\ufeff[T]\r\n"); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPEM(t *testing.T) {
	const want = "one\ntwo\nthree\n"
	if got := PEM("\ufeffone\r\n  \ufefftwo\n\tthree"); string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
