package model

import (
	"cmp"
	"errors"
	"fmt"
	"math"
)

// RopeScaling stretches RoPE over a longer context than a model first learnt.
// It has the keys of rope_scaling in config.json; the zero value stretches nothing.
type RopeScaling struct {
	Type            string  `json:"rope_type"`
	Factor          float64 `json:"factor"`
	OriginalContext float64 `json:"original_max_position_embeddings"`

	// For llama3.
	LowFactor  float64 `json:"low_freq_factor"`
	HighFactor float64 `json:"high_freq_factor"`

	// For yarn.
	BetaFast        float64 `json:"beta_fast"`
	BetaSlow        float64 `json:"beta_slow"`
	AttentionFactor float64 `json:"attention_factor"`
	MScale          float64 `json:"mscale"`
	MScaleAllDim    float64 `json:"mscale_all_dim"`
	Truncate        *bool   `json:"truncate"`
}

// Rope returns the radians that each pair of a head turns a position, and the
// factor by which turning also lengthens it.
func (c *Config) Rope() (frequencies []float64, gain float64) {
	s := c.RopeScaling
	for pair := range c.HeadDim / 2 {
		f := math.Pow(c.RopeTheta, -2*float64(pair)/float64(c.HeadDim))
		// Slow pairs are stretched in full, and fast ones perhaps not at all.
		var stretched float64
		switch s.Type {
		case "linear":
			stretched = 1
		case "llama3":
			stretched = 1 - ramp(s.OriginalContext*f/(2*math.Pi), s.LowFactor, s.HighFactor)
		case "yarn":
			first, last := c.yarnRange()
			stretched = ramp(float64(pair), first, last)
		}
		if stretched != 0 {
			f *= 1 - stretched + stretched/s.Factor
		}
		frequencies = append(frequencies, f)
	}
	return frequencies, s.gain()
}

// ramp rises from 0 at low to 1 at high.
func ramp(x, low, high float64) float64 { return min(1, max(0, (x-low)/(high-low))) }

// yarnRange returns the pairs between which YaRN phases the stretch in.
func (c *Config) yarnRange() (first, last float64) {
	s := c.RopeScaling
	pairThatTurns := func(times float64) float64 {
		return float64(c.HeadDim) / 2 * math.Log(s.OriginalContext/(2*math.Pi*times)) / math.Log(c.RopeTheta)
	}
	first, last = pairThatTurns(cmp.Or(s.BetaFast, 32)), pairThatTurns(cmp.Or(s.BetaSlow, 1))
	if s.Truncate == nil || *s.Truncate {
		first, last = math.Floor(first), math.Ceil(last)
	}
	first, last = max(first, 0), min(last, float64(c.HeadDim-1))
	if first == last {
		last += 0.001
	}
	return first, last
}

// lengthen is YaRN's correction for attention that spreads over a longer context.
func (s RopeScaling) lengthen(by float64) float64 { return 1 + 0.1*by*math.Log(s.Factor) }

func (s RopeScaling) gain() float64 {
	switch {
	case s.Type != "yarn":
		return 1
	case s.AttentionFactor != 0:
		return s.AttentionFactor
	case s.MScale != 0 && s.MScaleAllDim != 0:
		return s.lengthen(s.MScale) / s.lengthen(s.MScaleAllDim)
	}
	return s.lengthen(1)
}

func (c *Config) checkRope() error {
	if c.RopeTheta <= 1 {
		return fmt.Errorf("rope_theta must be over 1, not %g", c.RopeTheta)
	}
	switch s := c.RopeScaling; {
	// Dynamic scaling sets in only past Config.Context, where no request goes.
	case s.Type == "" && s.Factor == 0, s.Type == "default", s.Type == "dynamic":
		return nil
	case s.Type != "linear" && s.Type != "llama3" && s.Type != "yarn":
		return fmt.Errorf("RoPE scaling of type %q is not supported, only linear, dynamic, llama3 and yarn", s.Type)
	case s.Factor < 1:
		return fmt.Errorf("the factor of RoPE scaling must be at least 1, not %g", s.Factor)
	case s.Type == "llama3" && (s.LowFactor <= 0 || s.HighFactor <= s.LowFactor):
		return errors.New("llama3 RoPE scaling needs 0 < low_freq_factor < high_freq_factor")
	}
	frequencies, sum := c.Rope()
	for _, f := range frequencies {
		sum += f
	}
	if c.MLA != nil {
		sum += float64(c.LatentGain())
	}
	if c.RopeScaling.OriginalContext < 1 || math.IsNaN(sum) || math.Abs(sum) > math.MaxFloat32 {
		return errors.New("the parameters of RoPE scaling are out of range")
	}
	return nil
}
