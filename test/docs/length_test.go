package docs_test

import (
	"io/fs"
	"os"
	"strings"
	"testing"
)

// guideWordLimit keeps the guides short enough to read. Examples count too, as in `cat docs/guides/*.md | wc -w`.
const guideWordLimit = 16_000

func TestTheGuidesStayWithinTheWordLimit(t *testing.T) {
	t.Parallel()
	repository := os.DirFS("../..")
	guides, err := fs.Glob(repository, "docs/guides/*.md")
	if err != nil {
		t.Fatal(err)
	}
	if len(guides) == 0 {
		t.Fatal("docs/guides has no guide")
	}
	words := 0
	for _, guide := range guides {
		text, err := fs.ReadFile(repository, guide)
		if err != nil {
			t.Fatal(err)
		}
		words += len(strings.Fields(string(text)))
	}
	if words > guideWordLimit {
		t.Errorf("the guides have %d words, and the limit is %d: remove repetition, or move corner cases to reference/", words, guideWordLimit)
	}
}
