//go:build !unix

package postgres

import "net"

// inputProbe cannot look at a socket here. The pool still pings a connection that has idled for a second.
func inputProbe(net.Conn) func() bool { return func() bool { return false } }
