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

// maxBuffered is the most bytes of a body that are buffered while the session is still unused.
const maxBuffered = 256 << 10

// bufferedResponse adds the session's headers to a response just before they are sent.
//
// A handler that never uses its session must get no extra headers, but a template may first use it
// in the middle of the body. So the response is buffered until it is known which case applies.
//
// Like any ResponseWriter, it must be used by one goroutine at a time.
type bufferedResponse struct {
	w     http.ResponseWriter
	state *httpState
	sent  bool

	// status is 0 unless the handler has called WriteHeader.
	status int
	// header is a copy of the headers from when the response began. It is nil unless the response
	// is being buffered.
	header http.Header
	body   []byte
}

// wrap returns the ResponseWriter for the handler, which has the same optional interfaces as r.w.
func (r *bufferedResponse) wrap() http.ResponseWriter {
	_, flushes := r.w.(http.Flusher)
	_, unwraps := r.w.(interface{ Unwrap() http.ResponseWriter })
	if unwraps && !flushes {
		r.w = unwrapOnlyWriter{r.w}
	}
	return httpsnoop.Wrap(r.w, httpsnoop.Hooks{
		WriteHeader: func(httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc { return r.writeHeader },
		Write:       func(httpsnoop.WriteFunc) httpsnoop.WriteFunc { return r.Write },
		ReadFrom: func(next httpsnoop.ReadFromFunc) httpsnoop.ReadFromFunc {
			return func(src io.Reader) (int64, error) { return r.readFrom(src, next) }
		},
		Flush: func(next httpsnoop.FlushFunc) httpsnoop.FlushFunc {
			return func() {
				r.send(r.mayStillUseSession())
				next()
			}
		},
		FlushError: func(next httpsnoop.FlushErrorFunc) httpsnoop.FlushErrorFunc {
			return func() error {
				r.send(r.mayStillUseSession())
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

func (r *bufferedResponse) writeHeader(status int) {
	switch {
	case r.header != nil:
		// This is a second status, which net/http would ignore too.
	case status == http.StatusSwitchingProtocols, status == http.StatusNoContent, status == http.StatusNotModified:
		// These responses have no body to wait for.
		r.send(false)
		r.w.WriteHeader(status)
	case status >= http.StatusOK && r.shouldBuffer(0):
		// A lower status, such as Early Hints, does not begin the response.
		r.status = status
	default:
		r.w.WriteHeader(status)
	}
}

func (r *bufferedResponse) Write(p []byte) (int, error) {
	if !r.shouldBuffer(len(p)) {
		return r.w.Write(p)
	}
	r.body = append(r.body, p...)
	return len(p), nil
}

// readFrom copies the first bytes through Write. As in net/http, a source that fails at once then
// does not begin the response.
func (r *bufferedResponse) readFrom(src io.Reader, direct httpsnoop.ReadFromFunc) (int64, error) {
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

// mayStillUseSession begins the response. It reports whether a later use of the session could still
// change the headers.
func (r *bufferedResponse) mayStillUseSession() bool { return !r.sent && !r.state.beginResponse() }

// shouldBuffer reports whether the next size bytes are to be buffered. If not, it first sends the
// headers and all that has been buffered.
func (r *bufferedResponse) shouldBuffer(size int) bool {
	undecided := r.mayStillUseSession()
	if !undecided || max(len(r.body)+size, declaredLength(r.w.Header())) > maxBuffered {
		r.send(undecided)
		return false
	}
	if r.header == nil {
		r.header = r.w.Header().Clone()
	}
	return true
}

// send adds the session's headers and writes out the buffer. Later calls do nothing.
// [httpState.setHeaders] explains bodyOpen.
func (r *bufferedResponse) send(bodyOpen bool) {
	if r.sent {
		return
	}
	r.sent = true
	h := r.w.Header()
	if r.header == nil {
		r.state.setHeaders(h, bodyOpen)
		return
	}
	// As in net/http, a header that the handler set after the response began counts only as a
	// trailer.
	latest := maps.Clone(h)
	clear(h)
	maps.Copy(h, r.header)
	r.state.setHeaders(h, bodyOpen)
	if r.status != 0 {
		r.w.WriteHeader(r.status)
	}
	if len(r.body) > 0 {
		// If the connection is broken, the handler's next write fails too.
		_, _ = r.w.Write(r.body)
	}
	for name, values := range latest {
		if strings.HasPrefix(name, http.TrailerPrefix) || containsElement(h["Trailer"], name) {
			h[name] = values
		}
	}
	r.header, r.body = nil, nil
}

// finish completes the response after the handler has returned or panicked.
func (r *bufferedResponse) finish() {
	r.send(false)
	r.state.endResponse()
}

// unwrapOnlyWriter wraps another middleware's ResponseWriter that can flush and hijack only through
// its Unwrap method. Without the methods below, an [http.ResponseController] would bypass our
// hooks.
type unwrapOnlyWriter struct{ http.ResponseWriter }

func (c unwrapOnlyWriter) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c unwrapOnlyWriter) FlushError() error {
	return http.NewResponseController(c.ResponseWriter).Flush()
}

func (c unwrapOnlyWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return http.NewResponseController(c.ResponseWriter).Hijack()
}
