package session_test

import (
	"errors"
	"maps"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/anishathalye/porcupine"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/session"
)

// step is one request in a history of ann's sessions, each of which has a count.
type step struct {
	op, id string // The request came with the token that has this ID.
	next   string // This is the ID after a Login.
	count  int    // This was read or written. After a Login, 0 means that nothing was inherited.
	err    error
}

type modelSession struct {
	count         int
	live, rotated bool
	successor     string
}

// model maps the ID of each session, even an ended one, to its state.
type model map[string]modelSession

// apply changes m by s, and reports whether s could have happened.
func (m model) apply(s step) bool {
	own := m[s.id]
	switch {
	case errors.Is(s.err, session.ErrEnded):
		return true // It did nothing, which later counts will show.
	case errors.Is(s.err, session.ErrAnonymous):
		return !own.live
	case s.err != nil:
		return false
	}
	switch s.op {
	case "read":
		return own.live && own.count == s.count
	case "add":
		own.count++
		m[s.id] = own
		return own.live && own.count == s.count
	case "rotate":
		own.rotated = true
		m[s.id] = own
		return own.live
	case "login":
		return m.login(s)
	case "logout", "revoke":
		for id := s.id; id != ""; id = m[id].successor {
			m.end(id)
		}
	case "revoke all":
		for id := range m {
			m.end(id)
		}
	}
	return true
}

func (m model) end(id string) {
	ended := m[id]
	ended.live = false
	m[id] = ended
}

func (m model) login(s step) bool {
	own := m[s.id]
	if next, joined := m[s.next]; joined {
		return own.successor == s.next && next.live && next.count == s.count
	}
	m[s.next] = modelSession{count: s.count, live: true}
	if s.count == 0 {
		return !own.live || own.rotated
	}
	m[s.id] = modelSession{successor: s.next}
	return own.live && own.count == s.count
}

var sessionModel = porcupine.Model{
	Init: func() any { return model{} },
	Step: func(state, input, _ any) (bool, any) {
		next := maps.Clone(state.(model))
		return next.apply(input.(step)), next
	},
	Equal: func(a, b any) bool { return maps.Equal(a.(model), b.(model)) },
}

// history is a browser whose requests run in parallel, each with the cookie of its moment.
type history struct {
	m     *session.Manager
	token atomic.Value
	clock atomic.Int64

	mu  sync.Mutex
	ops []porcupine.Operation
}

// request performs and records an operation, and returns the token that it leaves.
func (h *history) request(op, token string) (step, string) {
	s, done := h.m.Open(token), step{op: op}
	if token != "" {
		done.id = idOf(token)
	}
	began := h.clock.Add(1)
	done.err = h.perform(s, &done)
	ended := h.clock.Add(1)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ops = append(h.ops, porcupine.Operation{Input: done, Call: began, Return: ended})
	return done, s.Token()
}

func (h *history) perform(s *session.Session, done *step) (err error) {
	switch done.op {
	case "logout":
		return s.Logout(ctx)
	case "revoke":
		return h.m.Revoke(ctx, "ann", done.id)
	case "revoke all":
		return h.m.RevokeAll(ctx, "ann")
	case "login":
		err = s.Login(ctx, "ann", noOptions)
	default:
		_, err = s.User(ctx)
	}
	if err != nil {
		return err
	}
	done.next = idOf(s.Token())
	switch done.op {
	case "rotate":
		return s.Rotate(ctx)
	case "add":
		done.count, err = count.Update(ctx, s, addOne)
	default:
		done.count, err = count.Get(ctx, s)
	}
	if errors.Is(err, typedcache.ErrMiss) {
		return nil
	}
	return err
}

// browse makes a request and keeps its cookie. An empty session first gets a count, so
// that a Login that inherits from it can be reported from one that does not.
func (h *history) browse(op, token string) {
	done, next := h.request(op, token)
	if op == "login" && done.count == 0 {
		h.request("add", next)
	}
	if next != "" && next != token {
		h.token.Store(next)
	}
}

func (e *everywhere) TestHistory_OfConcurrentRequestsFitsModel() {
	ops := []string{"add", "add", "add", "add", "read", "read", "login", "login", "login", "rotate", "logout", "revoke", "revoke all"}
	for seed := range uint64(4) {
		e.Flush()
		h := &history{m: e.m}
		h.browse("login", "")
		inParallel(4, func(worker int) {
			random := rand.New(rand.NewPCG(seed, uint64(worker)))
			for range 12 {
				h.browse(ops[random.IntN(len(ops))], h.token.Load().(string))
			}
		})
		h.browse("read", h.token.Load().(string))
		e.Require().True(porcupine.CheckOperations(sessionModel, h.ops), "seed %d: %+v", seed, h.ops)
	}
}
