package main

import (
	"bytes"
	"errors"
	"fmt"
	"html"
	"os"
)

// writeChart draws each side's CPU a record. Each case has its own scale, on
// which its longest bar fills the width.
func writeChart(path string, comparisons []comparison) error {
	if len(comparisons) == 0 {
		return errors.New("-svg has nothing to draw: run a case that has a baseline, such as raw")
	}
	const (
		width, top, bottom  = 760, 64, 24
		left, longest       = 190, 440.0
		barHeight, barPitch = 16, 19
		groupPitch          = 3*barPitch + 16
	)
	colours := map[string]string{"baseline": "#8c959f", "weir": "#0969da", "floor": "#d0d7de"}
	height := top + groupPitch*len(comparisons) + bottom

	var b bytes.Buffer
	text := func(x float64, y int, attributes, content string) {
		fmt.Fprintf(&b, "<text x=\"%.0f\" y=\"%d\" %s>%s</text>\n", x, y, attributes, html.EscapeString(content))
	}
	const bold, grey = `font-weight="bold"`, `fill="#59636e"`
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="sans-serif" font-size="13" fill="#1f2328">`+"\n", width, height)
	b.WriteString("<title>CPU time a record, Kinesis to Parquet</title>\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n")
	text(16, 26, bold+` font-size="16"`, "CPU time a record, Kinesis to Parquet (shorter is better)")
	text(16, 45, grey, "Baseline: stock SDK, encoding/json, pqarrow. Floor: read and base64 alone. Each case has its own scale.")
	for i, c := range comparisons {
		y, most := top+i*groupPitch, 0.0
		text(16, y+barPitch+13, bold, c.label)
		for _, s := range c.sides() {
			most = max(most, each(s.runs, cpuPerRow).median())
		}
		for _, s := range c.sides() {
			cpu := each(s.runs, cpuPerRow).median()
			length, label := longest*cpu/most, fmt.Sprintf("%.2f µs", cpu/1e3)
			if s.name == "weir" {
				label += fmt.Sprintf(" (baseline ÷ %.1f)", ratios(c.baseline, c.weir, cpuPerRow).median())
			}
			text(left-8, y+13, grey+` text-anchor="end"`, s.name)
			fmt.Fprintf(&b, "<rect x=\"%d\" y=\"%d\" width=\"%.1f\" height=\"%d\" fill=%q/>\n", left, y, length, barHeight, colours[s.name])
			text(left+length+6, y+13, `text-anchor="start"`, label)
			y += barPitch
		}
	}
	text(16, height-14, grey+` font-size="11"`, fmt.Sprintf("Median of %d runs. %s", len(comparisons[0].weir), machine()))
	b.WriteString("</svg>\n")
	return os.WriteFile(path, b.Bytes(), 0o644)
}
