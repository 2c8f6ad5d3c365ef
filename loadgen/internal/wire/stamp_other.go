//go:build !linux

package wire

import "net"

// stampedReader returns nil: only Linux stamps TCP data as it arrives.
func stampedReader(net.Conn) func([]byte) (int, int64, error) { return nil }
