//go:build !linux

package postgres

import "net"

func limitUnsent(net.Conn) {}
