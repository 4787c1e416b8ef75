package main

import (
	"bytes"
	"image/color"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// panel is a chart of horizontal bars, each labelled with its value.
type panel struct {
	title  string
	names  []string
	values []float64
	format func(float64) string
}

func (p *panel) add(name string, value float64) {
	p.names, p.values = append(p.names, name), append(p.values, value)
}

// chart is an SVG file with some panels.
type chart struct {
	file   string
	panels []panel
}

func hitsChart(findings []finding) chart {
	hits := chart{file: "hits.svg"}
	for _, f := range findings {
		p := panel{title: f.name, format: number}
		for _, c := range f.pageContenders() {
			p.add(c.name, f.median(c.name, speed))
		}
		hits.panels = append(hits.panels, p)
	}
	return hits
}

func codecCharts(comparisons []comparison) []chart {
	var sizes, reads []panel
	for _, c := range comparisons {
		size := panel{title: "Bytes in Redis: " + c.shape, format: func(n float64) string { return whole(int(n)) }}
		read := panel{title: "Time of one Get: " + c.shape, format: duration}
		for _, t := range c.trials {
			size.add(t.codec, float64(t.memory))
			read.add(t.codec, c.median(step(t.codec, getting), nanos))
		}
		sizes, reads = append(sizes, size), append(reads, read)
	}
	return []chart{{"codec-size.svg", sizes}, {"codec-get.svg", reads}}
}

// save lays the panels out in two columns, and writes the file into dir.
func (c chart) save(dir string) error {
	path, panels := filepath.Join(dir, c.file), c.panels
	if len(panels) == 0 {
		return nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	plotter.DefaultFont = plot.DefaultFont
	var rows [][]*plot.Plot
	for pair := range slices.Chunk(panels, 2) {
		row := make([]*plot.Plot, 2)
		for i, p := range pair {
			var err error
			if row[i], err = p.plot(); err != nil {
				return err
			}
		}
		rows = append(rows, row)
	}
	svg := vgsvg.New(680, vg.Length(len(rows)*(45+18*len(panels[0].names))))
	canvas := draw.New(svg)
	// A page with a dark theme would otherwise show through.
	canvas.SetColor(color.White)
	canvas.Fill(canvas.Path())
	cells := plot.Align(rows, draw.Tiles{Rows: len(rows), Cols: 2, PadX: 20, PadY: 16, PadTop: 8, PadBottom: 8, PadLeft: 8, PadRight: 8}, canvas)
	for y, row := range rows {
		for x, p := range row {
			if p != nil {
				p.Draw(cells[y][x])
			}
		}
	}
	var out bytes.Buffer
	if _, err := svg.WriteTo(&out); err != nil {
		return err
	}
	// Few readers have that font. Arial has its widths, and the padding allows for others.
	return os.WriteFile(path, bytes.ReplaceAll(out.Bytes(), []byte("Liberation Sans"), []byte("Liberation Sans,Arial,sans-serif")), 0o644)
}

func (p panel) plot() (*plot.Plot, error) {
	bars := plot.New()
	bars.Title.Text, bars.Title.Padding = p.title, 6
	names := slices.Clone(p.names)
	slices.Reverse(names) // The axis runs upwards.
	var labels plotter.XYLabels
	for i, value := range p.values {
		bar, err := plotter.NewBarChart(plotter.Values{value}, 12)
		if err != nil {
			return nil, err
		}
		bar.Horizontal, bar.XMin, bar.LineStyle.Width = true, float64(len(names)-1-i), 0
		if bar.Color = (color.Gray{Y: 170}); strings.HasPrefix(p.names[i], ours) || strings.HasPrefix(p.names[i], "Msgpack") {
			bar.Color = color.RGBA{R: 31, G: 119, B: 180, A: 255}
		}
		bars.Add(bar)
		labels.XYs, labels.Labels = append(labels.XYs, plotter.XY{X: value, Y: bar.XMin}), append(labels.Labels, " "+p.format(value))
	}
	values, err := plotter.NewLabels(labels)
	if err != nil {
		return nil, err
	}
	for i := range values.TextStyle {
		values.TextStyle[i].YAlign = text.YCenter
	}
	values.Offset.X = 3
	bars.Add(values)
	bars.NominalY(names...)
	bars.HideX()
	bars.Y.Padding = 18
	bars.X.Min, bars.X.Max = 0, 1.05*slices.Max(p.values)
	return bars, nil
}
