package main

import (
	"fmt"
	"html"
	"math"
	"os"
	"slices"
	"strings"
)

// The chart has no background, and its colours are mid-tones that show on a
// light or a dark one. A media query would follow the system, not the page.
const (
	ink       = "#767f89"
	oursColor = "#218bff"
	peerColor = "#d1690f"

	chartWidth  = 760
	chartLeft   = 34
	chartRight  = chartWidth - 16
	chartHeader = 34
	chartFooter = 44
	panelHeight = 112
	plotHeight  = 76
)

// draw writes nothing unless server-roll was measured.
func (all *results) draw(path string) error {
	for _, r := range all.Rows {
		if r.Name == "server-roll" && r.Error == "" {
			return os.WriteFile(path, []byte(chart(r)), 0o644)
		}
	}
	return nil
}

// axes are shared by all panels, so that they compare at a glance.
type axes struct{ seconds, members float64 }

func (a axes) x(seconds float64) float64 { return chartLeft + seconds/a.seconds*(chartRight-chartLeft) }

// y is relative to a panel's base line.
func (a axes) y(members int) float64 { return -float64(members) / a.members * plotHeight }

// chart draws one panel for each contender's typical run.
func chart(r *row) string {
	a := axes{seconds: 1, members: 1}
	for _, s := range r.Series {
		for _, p := range s.typical().Serving {
			a = axes{max(a.seconds, p.Seconds), max(a.members, float64(p.Members))}
		}
	}
	step := 10 * math.Ceil(a.seconds/120)
	a.seconds = step * math.Ceil(a.seconds/step)
	bottom := chartHeader + panelHeight*len(r.Series)

	var svg strings.Builder
	title := "Servers answering HTTP while their bootstrap script is changed"
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" role="img" `+
		`font-family="system-ui, Helvetica, Arial, sans-serif" font-size="13" fill="%[3]s">`+"\n", chartWidth, bottom+chartFooter, ink)
	fmt.Fprintf(&svg, "<title>%s</title>\n<desc>%s</desc>\n", title, html.EscapeString(r.Work))
	fmt.Fprintf(&svg, `<text x="%d" y="20" font-size="15" font-weight="600">%s</text>`+"\n", chartLeft, title)
	for i, s := range r.Series {
		fmt.Fprintf(&svg, `<g transform="translate(0 %d)">`+"\n%s</g>\n", chartHeader+panelHeight*(i+1), a.panel(s))
	}
	for at := 0.0; at <= a.seconds; at += step {
		fmt.Fprintf(&svg, `<text x="%.1f" y="%d" text-anchor="middle">%.0f</text>`+"\n", a.x(at), bottom+18, at)
	}
	fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="middle">Seconds. The dashed line is the group's size, and the dot is where the command returned.</text>`+
		"\n</svg>\n", (chartLeft+chartRight)/2, bottom+38)
	return svg.String()
}

func (a axes) panel(s *series) string {
	run, color := s.typical(), peerColor
	if s.Name == ours {
		color = oursColor
	}
	first, last := run.Serving[0], run.Serving[len(run.Serving)-1]
	line := fmt.Sprintf("M%.1f %.1f", a.x(0), a.y(first.Members))
	most := first.Members
	for _, p := range run.Serving[1:] {
		most = max(most, p.Members)
		line += fmt.Sprintf("H%.1fV%.1f", a.x(p.Seconds), a.y(p.Members))
	}
	top := int(a.y(most)) - 9
	atReturn := last
	if next := slices.IndexFunc(run.Serving, func(p point) bool { return p.Seconds > run.Figures[wall] }); next > 0 {
		atReturn = run.Serving[next-1]
	}

	var svg strings.Builder
	fmt.Fprintf(&svg, `<text x="%d" y="%d" font-weight="600" fill="%s">%s</text>`+"\n", chartLeft, top, color, html.EscapeString(s.Name))
	fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">fewest serving: %.0f · %.0f s · %.0f requests</text>`+"\n",
		chartRight, top, run.Figures[fewest], run.Figures[wall], run.Figures[requests])
	fmt.Fprintf(&svg, `<path d="%sV0H%dZ" fill="%s" fill-opacity="0.18"/>`+"\n", line, chartLeft, color)
	for i, members := range []int{0, first.Members} {
		fmt.Fprintf(&svg, `<path d="M%d %.1fH%d" stroke="%s" stroke-opacity="0.6" stroke-dasharray="4 %d"/>`+"\n",
			chartLeft, a.y(members), chartRight, ink, 4*i)
		fmt.Fprintf(&svg, `<text x="%d" y="%.1f" text-anchor="end">%d</text>`+"\n", chartLeft-7, a.y(members)+4, members)
	}
	fmt.Fprintf(&svg, `<path d="%s" fill="none" stroke="%s" stroke-width="2" stroke-linejoin="round"/>`+"\n", line, color)
	fmt.Fprintf(&svg, `<circle cx="%.1f" cy="%.1f" r="4.5" fill="%s"/>`+"\n", a.x(run.Figures[wall]), a.y(atReturn.Members), color)
	return svg.String()
}
