package redistest

import (
	"context"
	"errors"
	"net"
	"time"
)

// DialTunnel makes a connection that refuses deadlines, as one through SSH does.
func DialTunnel(ctx context.Context, network, addr string) (net.Conn, error) {
	c, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return tunnel{c}, nil
}

type tunnel struct{ net.Conn }

var errNoDeadlines = errors.New("deadline not supported")

func (tunnel) SetDeadline(time.Time) error      { return errNoDeadlines }
func (tunnel) SetReadDeadline(time.Time) error  { return errNoDeadlines }
func (tunnel) SetWriteDeadline(time.Time) error { return errNoDeadlines }
