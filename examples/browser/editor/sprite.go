//go:build js

package main

import (
	"image"
	"math"
	"slices"
)

const side = 16

var bounds = image.Rect(0, 0, side, side)

type paint struct {
	name string
	rgba uint32
}

// Events hold indexes into the palette, so it may only grow.
var palette = []paint{
	{"Eraser", 0},
	{"Ink", 0x2b2740ff}, {"Slate", 0x7d86a3ff}, {"White", 0xffffffff}, {"Cream", 0xfbe3bdff},
	{"Red", 0xdf4a4aff}, {"Orange", 0xf28f3bff}, {"Yellow", 0xf9d04bff}, {"Green", 0x5cb85fff},
	{"Teal", 0x238a84ff}, {"Blue", 0x4585e6ff}, {"Violet", 0x8d5fd3ff}, {"Pink", 0xf595b8ff}, {"Brown", 0x8a5a3cff},
}

// sprite holds the paint of each pixel, row by row.
type sprite [side * side]uint8

// stroke is what one drag of the pointer paints.
type stroke struct {
	Paint  uint8 `json:"paint"`
	Pixels []int `json:"pixels"`
}

func (s sprite) isValid() bool { return int(slices.Max(s[:])) < len(palette) }

func (st stroke) isValid() bool {
	isOutside := func(pixel int) bool { return pixel < 0 || pixel >= side*side }
	return int(st.Paint) < len(palette) && !slices.ContainsFunc(st.Pixels, isOutside)
}

func (s sprite) with(st stroke) sprite {
	for _, pixel := range st.Pixels {
		s[pixel] = st.Paint
	}
	return s
}

func (s sprite) rgba() []byte {
	bytes := make([]byte, 0, 4*len(s))
	for _, index := range s {
		c := palette[index].rgba
		bytes = append(bytes, byte(c>>24), byte(c>>16), byte(c>>8), byte(c))
	}
	return bytes
}

// extend adds the pixels on a line, since a fast pointer skips some.
func (st *stroke) extend(from, to image.Point) {
	var painted [len(sprite{})]bool
	for _, pixel := range st.Pixels {
		painted[pixel] = true
	}
	d := to.Sub(from)
	steps := max(d.X, -d.X, d.Y, -d.Y, 1)
	for i := range steps + 1 {
		along := func(length int) int { return int(math.Round(float64(length*i) / float64(steps))) }
		p := from.Add(image.Pt(along(d.X), along(d.Y)))
		pixel := p.Y*side + p.X
		if p.In(bounds) && !painted[pixel] {
			painted[pixel] = true
			st.Pixels = append(st.Pixels, pixel)
		}
	}
}

func (st stroke) String() string {
	return palette[st.Paint].name + ", " + count(len(st.Pixels), "pixel")
}
