package rolling_test

import (
	"errors"
	"strings"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

func count(n int) rolling.Amount   { return rolling.Amount{Value: n} }
func percent(n int) rolling.Amount { return rolling.Amount{Value: n, Percent: true} }

func TestParseAmount(t *testing.T) {
	for name, c := range map[string]struct {
		text    string
		want    rolling.Amount
		refusal string
	}{
		"a count":                {text: "3", want: count(3)},
		"zero":                   {text: "0", want: count(0)},
		"a percentage":           {text: "25%", want: percent(25)},
		"everything":             {text: "100%", want: percent(100)},
		"with spaces":            {text: " 25 % ", want: percent(25)},
		"empty":                  {text: "", refusal: "neither"},
		"a bare sign":            {text: "%", refusal: "neither"},
		"a word":                 {text: "half", refusal: "neither"},
		"a fraction":             {text: "0.5", refusal: "neither"},
		"a fractional percent":   {text: "12.5%", refusal: "neither"},
		"beyond any integer":     {text: "99999999999999999999", refusal: "neither"},
		"a negative count":       {text: "-1", refusal: "out of range"},
		"a negative percentage":  {text: "-1%", refusal: "out of range"},
		"more than everything":   {text: "101%", refusal: "out of range"},
		"a count that overflows": {text: "2000000000", refusal: "out of range"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := rolling.ParseAmount(c.text)
			if got != c.want || (err != nil) != (c.refusal != "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
				t.Errorf("got %+v, %v; want %+v, %q", got, err, c.want, c.refusal)
			}
		})
	}
}

func TestBudget(t *testing.T) {
	for name, c := range map[string]struct {
		size               int
		surge, unavailable rolling.Amount
		want               [2]int
		err                error
	}{
		"counts stand":                    {size: 10, surge: count(2), unavailable: count(1), want: [2]int{2, 1}},
		"rounded towards more serving":    {size: 10, surge: percent(25), unavailable: percent(25), want: [2]int{3, 2}},
		"exact percentages":               {size: 8, surge: percent(25), unavailable: percent(25), want: [2]int{2, 2}},
		"any percentage surges by one":    {size: 3, surge: percent(1), unavailable: count(0), want: [2]int{1, 0}},
		"rounding never leaves no budget": {size: 3, surge: count(0), unavailable: percent(10), want: [2]int{0, 1}},
		"an empty group":                  {size: 0, surge: percent(25), unavailable: count(0), want: [2]int{0, 1}},
		"0 and 0":                         {size: 3, surge: count(0), unavailable: count(0), err: rolling.ErrNoBudget},
		"0% and 0%":                       {size: 3, surge: percent(0), unavailable: percent(0), err: rolling.ErrNoBudget},
	} {
		t.Run(name, func(t *testing.T) {
			surge, unavailable, err := rolling.Budget(c.size, c.surge, c.unavailable)
			if got := [2]int{surge, unavailable}; got != c.want || !errors.Is(err, c.err) {
				t.Errorf("got %v, %v; want %v, %v", got, err, c.want, c.err)
			}
		})
	}
}
