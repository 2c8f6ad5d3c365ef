package reporters

// A chart is drawn in HTML and SVG. Its text is plain text.
type chart struct {
	// name is the chart's file name, without its ending.
	name, title string
	x, y        axis
	series      []series
}

type axis struct {
	label string
	log   bool
	// ticks names the values 0, 1, 2 and so on, on an axis of categories.
	ticks []string
}

type mark int

const (
	line mark = iota
	dots
	bars
)

type series struct {
	name   string
	mark   mark
	points [][2]float64
}

// chart adds c, less its empty series, unless nothing is left.
func (d *document) chart(c chart) {
	all := c.series
	c.series = nil
	for _, s := range all {
		if len(s.points) > 0 {
			c.series = append(c.series, s)
		}
	}
	if len(c.series) > 0 {
		*d = append(*d, block{chart: &c})
	}
}
