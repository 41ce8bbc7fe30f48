package cloud

import (
	"encoding/json"
	"testing"
)

// loginTo is a login that knows only its location.
type loginTo struct {
	Cloud
	at Location
}

func (l loginTo) Location() Location { return l.at }
func (loginTo) Wording() Wording     { return Wording{} }

func TestServersAreOnlyGoneFromWhereTheyWere(t *testing.T) {
	here := Location{Project: "a", Region: "north"}
	for name, c := range map[string]struct {
		was, want      Location
		found, refused bool
	}{
		"all have gone":                       {was: here, want: here},
		"another project":                     {was: Location{Project: "b", Region: "north"}, want: Location{Project: "b", Region: "north"}, refused: true},
		"another region":                      {was: Location{Project: "a", Region: "south"}, want: Location{Project: "a", Region: "south"}, refused: true},
		"another token that sees none":        {was: Location{Project: "a", Token: "t"}, want: Location{Project: "a", Token: "t"}, refused: true},
		"another token that sees them":        {was: Location{Project: "a", Token: "t"}, found: true, want: here},
		"a region that was not known":         {was: Location{Project: "a"}, want: Location{Project: "a"}},
		"a region that was renamed":           {was: Location{Project: "a", Region: "south"}, found: true, want: here},
		"an older state learns its location":  {found: true, want: here},
		"but not from a login that sees none": {},
	} {
		if got, err := Locate(loginTo{at: here}, c.was, c.found); got != c.want || (err != nil) != c.refused {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestAControllerReachesOnlyItsOwnLocation(t *testing.T) {
	for resource, want := range map[Location]bool{
		{Project: "a", Region: "north"}: true,
		{Project: "a"}:                  true,
		{Project: "a", Region: "south"}: false,
		{Project: "b", Region: "north"}: false,
		{}:                              false,
	} {
		if err := CheckReach(loginTo{at: Location{Project: "a", Region: "north"}}, resource); (err == nil) != want {
			t.Errorf("%v: got %v", resource, err)
		}
	}
}

func TestTheStoredFormOfALocation(t *testing.T) {
	var location Location
	if err := json.Unmarshal([]byte(`{"project":"a","region":"north"}`), &location); err != nil || location != (Location{Project: "a", Region: "north"}) {
		t.Errorf("got %v, %v", location, err)
	}
}

func TestAControllerTrustsAnotherTokenOnceThatHasShownAServer(t *testing.T) {
	login := loginTo{at: Location{Token: "controller"}}
	t.Cleanup(sameProject.Clear)
	for n, c := range []struct {
		applied        string
		found, refused bool
	}{
		{applied: "controller"},
		{applied: ""},
		{applied: "apply", refused: true},
		{applied: "apply", found: true},
		{applied: "apply"},
		{applied: "third", refused: true},
	} {
		if err := CheckToken(login, c.applied, c.found); (err != nil) != c.refused {
			t.Errorf("step %d: got %v", n, err)
		}
	}
}
