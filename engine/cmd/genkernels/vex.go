package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
)

var vnni256 = regexp.MustCompile(`VPDPBUSD +Y(\d+), Y(\d+), Y(\d+)`)

// encodeAVXVNNI writes each VPDPBUSD on 256 bits as bytes. Go's assembler knows only its
// AVX-512 encoding, which a processor with AVX-VNNI alone does not run.
func encodeAVXVNNI(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	text = vnni256.ReplaceAllFunc(text, func(instruction []byte) []byte {
		var registers [3]int
		for i, number := range vnni256.FindSubmatch(instruction)[1:] {
			registers[i], _ = strconv.Atoi(string(number)) // the pattern matched digits
			if registers[i] > 15 {
				panic(fmt.Sprintf("%s needs AVX-512's registers", instruction))
			}
		}
		signed, unsigned, sum := registers[0], registers[1], registers[2]
		// VEX.256.66.0F38.W0 50 /r. The prefix holds its register bits inverted.
		prefix := 0xc4 | (0xe2^sum>>3<<7^signed>>3<<5)<<8 | (0x7d^unsigned<<3)<<16
		return fmt.Appendf(nil, "LONG $%#08x; BYTE $%#02x // %s", 0x50<<24|prefix, 0xc0|sum&7<<3|signed&7, instruction)
	})
	return os.WriteFile(path, text, 0o644)
}
