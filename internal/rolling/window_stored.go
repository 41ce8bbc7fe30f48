package rolling

import (
	"errors"
	"time"
)

// StoredWindow is a [Window] with its zone as a name. Its JSON form is stored.
type StoredWindow struct {
	Days   []time.Weekday `json:"days"`
	Start  time.Duration  `json:"start"`
	Length time.Duration  `json:"duration"`
	Zone   string         `json:"time_zone"`
}

// Stored gives the window's stored form.
func (w Window) Stored() StoredWindow {
	return StoredWindow{w.Days, w.Start, w.Length, w.Zone.String()}
}

// Validate finds damage that is still valid JSON.
func (w StoredWindow) Validate() error {
	if len(w.Days) == 0 || w.Length <= 0 {
		return errors.New("it has a window that never opens")
	}
	_, err := ParseZone(w.Zone)
	return err
}

// Window reverses [Window.Stored], for a window that is valid.
func (w StoredWindow) Window() Window {
	zone, _ := ParseZone(w.Zone)
	return Window{Days: w.Days, Start: w.Start, Length: w.Length, Zone: zone}
}
