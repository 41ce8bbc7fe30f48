package cloud_test

import (
	"maps"
	"math/rand/v2"
	"regexp"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

func TestPackedMarksKeepTheirFormat(t *testing.T) {
	t.Parallel()
	got := cloud.PackMarks(map[string]string{"owner": "7abe", "group": "Web.1!", "held": ""}, 8)
	if want := map[string]string{"owner": "7abe", "group-0": "k5swelrr", "group-1": "ee"}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestPackedMarksFitAndComeBack(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // The test is seeded.
	fits := regexp.MustCompile(`^[a-z0-9]{1,63}$`)
	for range 500 {
		alphabet := []rune("a0A:/ é\n")[:1+random.IntN(8)]
		var text string
		for range random.IntN(200) {
			text += string(alphabet[random.IntN(len(alphabet))])
		}
		packed := cloud.PackMarks(map[string]string{"check": text}, 63)
		for _, value := range packed {
			if !fits.MatchString(value) {
				t.Fatalf("%q gives the value %q", text, value)
			}
		}
		if got := cloud.UnpackMarks(func(key string) string { return packed[key] })("check"); got != text {
			t.Fatalf("got %q, want %q", got, text)
		}
	}
}
