package wire

import (
	"io"
	"net"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// stampedReader returns a read function that also gives the time at which the
// kernel received the data, or nil if conn cannot. That time holds however late
// the read comes, except that segments which wait together share the latest.
func stampedReader(conn net.Conn) func([]byte) (int, int64, error) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	var refused error
	err = raw.Control(func(fd uintptr) {
		refused = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_TIMESTAMPING,
			unix.SOF_TIMESTAMPING_RX_SOFTWARE|unix.SOF_TIMESTAMPING_SOFTWARE)
	})
	if err != nil || refused != nil {
		return nil
	}

	r := new(receiver)
	receive := r.receive
	return func(b []byte) (int, int64, error) {
		if len(b) == 0 {
			return 0, 0, nil
		}
		r.vector.Base = &b[0]
		r.vector.SetLen(len(b))
		switch err := raw.Read(receive); {
		case err != nil:
			return 0, 0, err
		case r.errno != 0:
			return 0, 0, &net.OpError{Op: "read", Net: "tcp", Addr: conn.RemoteAddr(), Err: os.NewSyscallError("recvmsg", r.errno)}
		case r.n == 0:
			return 0, 0, io.EOF
		}
		return r.n, r.stamp(), nil
	}
}

// A receiver holds the arguments of recvmsg, so that a read allocates nothing.
type receiver struct {
	message unix.Msghdr
	vector  unix.Iovec
	control struct {
		header unix.Cmsghdr
		times  [3]unix.Timespec // the first is the software stamp
	}
	n     int
	errno unix.Errno
}

// receive reports whether the read is over, or has to wait for data.
func (r *receiver) receive(fd uintptr) bool {
	r.message = unix.Msghdr{Iov: &r.vector, Iovlen: 1, Control: (*byte)(unsafe.Pointer(&r.control))}
	r.message.SetControllen(int(unsafe.Sizeof(r.control)))
	for {
		// The socket never blocks, so the scheduler need not be told of the call.
		n, _, errno := unix.RawSyscall(unix.SYS_RECVMSG, fd, uintptr(unsafe.Pointer(&r.message)), 0)
		if errno != unix.EINTR {
			r.n, r.errno = int(n), errno
			return errno != unix.EAGAIN
		}
	}
}

func (r *receiver) stamp() int64 {
	h := &r.control.header
	if r.message.Controllen == 0 || h.Level != unix.SOL_SOCKET || h.Type != unix.SCM_TIMESTAMPING {
		return 0
	}
	return r.control.times[0].Nano()
}
