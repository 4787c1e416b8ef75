package session

import (
	"bufio"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"

	"github.com/felixge/httpsnoop"
)

// maxHeld bounds the part of a body that waits to see whether the session will be used.
const maxHeld = 256 << 10

// response stamps the headers as they leave. A template may first use the session in mid-body,
// and a handler that never does is to get no header, so until that is known the response is held back.
//
// Like any ResponseWriter it is for one goroutine at a time.
type response struct {
	w        http.ResponseWriter
	exchange *exchange
	sent     bool

	status int         // 0 unless the handler has called WriteHeader
	header http.Header // as it was when the response began, if that is being held
	body   []byte
}

// wrap returns the handler's ResponseWriter, which can do all that r.w can.
func (r *response) wrap() http.ResponseWriter {
	_, flushes := r.w.(http.Flusher)
	_, unwraps := r.w.(interface{ Unwrap() http.ResponseWriter })
	if unwraps && !flushes {
		r.w = controlled{r.w}
	}
	return httpsnoop.Wrap(r.w, httpsnoop.Hooks{
		WriteHeader: func(httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc { return r.writeHeader },
		Write:       func(httpsnoop.WriteFunc) httpsnoop.WriteFunc { return r.Write },
		ReadFrom: func(next httpsnoop.ReadFromFunc) httpsnoop.ReadFromFunc {
			return func(src io.Reader) (int64, error) { return r.readFrom(src, next) }
		},
		Flush: func(next httpsnoop.FlushFunc) httpsnoop.FlushFunc {
			return func() {
				r.send(r.undecided())
				next()
			}
		},
		FlushError: func(next httpsnoop.FlushErrorFunc) httpsnoop.FlushErrorFunc {
			return func() error {
				r.send(r.undecided())
				return next()
			}
		},
		Hijack: func(next httpsnoop.HijackFunc) httpsnoop.HijackFunc {
			return func() (net.Conn, *bufio.ReadWriter, error) {
				r.send(false)
				return next()
			}
		},
	})
}

func (r *response) writeHeader(status int) {
	switch {
	case r.header != nil: // a second status, which net/http would ignore too
	case status == http.StatusSwitchingProtocols, status == http.StatusNoContent, status == http.StatusNotModified: // no body
		r.send(false)
		r.w.WriteHeader(status)
	case status >= http.StatusOK && r.holds(0): // a lower one, such as Early Hints, is not the response yet
		r.status = status
	default:
		r.w.WriteHeader(status)
	}
}

func (r *response) Write(p []byte) (int, error) {
	if !r.holds(len(p)) {
		return r.w.Write(p)
	}
	r.body = append(r.body, p...)
	return len(p), nil
}

// readFrom writes the first bytes itself. So a source that fails at once begins no response, as in net/http.
func (r *response) readFrom(src io.Reader, direct httpsnoop.ReadFromFunc) (int64, error) {
	const firstBytes = 512
	first, err := io.Copy(r, io.LimitReader(src, firstBytes))
	if err != nil || first < firstBytes {
		return first, err
	}
	var rest int64
	if r.sent {
		rest, err = direct(src)
	} else {
		rest, err = io.Copy(r, src)
	}
	return first + rest, err
}

// undecided begins the response, and reports whether a later use of the session could still change its headers.
func (r *response) undecided() bool { return !r.sent && !r.exchange.begin() }

// holds reports whether size more bytes are to wait. If not, it sends all that came before them.
func (r *response) holds(size int) bool {
	undecided := r.undecided()
	if !undecided || max(len(r.body)+size, declaredLength(r.w.Header())) > maxHeld {
		r.send(undecided)
		return false
	}
	if r.header == nil {
		r.header = r.w.Header().Clone()
	}
	return true
}

// send stamps the headers and passes on what was held, once. For bodyOpen, see exchange.stamp.
func (r *response) send(bodyOpen bool) {
	if r.sent {
		return
	}
	r.sent = true
	h := r.w.Header()
	if r.header == nil {
		r.exchange.stamp(h, bodyOpen)
		return
	}
	// As in net/http, what the handler has set since the response began counts only as a trailer.
	latest := maps.Clone(h)
	clear(h)
	maps.Copy(h, r.header)
	r.exchange.stamp(h, bodyOpen)
	if r.status != 0 {
		r.w.WriteHeader(r.status)
	}
	if len(r.body) > 0 {
		_, _ = r.w.Write(r.body) // a broken connection fails the next write too
	}
	for name, values := range latest {
		if strings.HasPrefix(name, http.TrailerPrefix) || lists(h["Trailer"], name) {
			h[name] = values
		}
	}
	r.header, r.body = nil, nil
}

// finish is for when the handler has returned or panicked.
func (r *response) finish() {
	r.send(false)
	r.exchange.end()
}

// controlled is another middleware's wrapper that flushes and hijacks only by way of
// Unwrap. Without these methods, an http.ResponseController would go round our hooks.
type controlled struct{ http.ResponseWriter }

func (c controlled) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c controlled) FlushError() error { return http.NewResponseController(c.ResponseWriter).Flush() }

func (c controlled) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return http.NewResponseController(c.ResponseWriter).Hijack()
}
