package load_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/load"
	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// The times are hours, so that the real time of a test does not matter.
const contractWindow = 4 * time.Hour

// contractStep is a change, if any, and what a poll must then find.
type contractStep struct {
	acquire  string // The lease is requested under this token, for an hour.
	replace  store.Replace
	expected string
	update   string // The lease with this token is updated with action and a TTL of an hour.
	action   store.Action
	advance  time.Duration

	refused bool
	want    store.Contents
}

var (
	leasedByA = store.Contents{State: store.Lease, Token: "a"}
	leasedByB = store.Contents{State: store.Lease, Token: "b"}
	fresh     = store.Contents{State: store.Value, Payload: "v"}
	stale     = store.Contents{State: store.Stale, Payload: "v"}
	paused    = store.Contents{State: store.Stale, Payload: "v", Refresh: store.Paused}

	takeByA     = contractStep{acquire: "a", want: leasedByA}
	storeByA    = contractStep{update: "a", action: store.StoreValue, want: fresh}
	becomeStale = contractStep{advance: 90 * time.Minute, want: stale}
)

func refreshedBy(token string) store.Contents {
	return store.Contents{State: store.Stale, Refresh: store.Refreshing, Token: token, HeaderOnly: true}
}

var contract = map[string][]contractStep{
	"one holder": {takeByA, {acquire: "b", refused: true, want: leasedByA}, takeByA, storeByA, {acquire: "b", refused: true, want: fresh}},
	"only the holder updates": {takeByA, {update: "b", action: store.StoreValue, refused: true, want: leasedByA},
		{update: "b", action: store.Renew, refused: true, want: leasedByA}, {update: "a", action: store.Release}},
	"a cached ErrNotFound": {takeByA, {update: "a", action: store.StoreNotFound, want: store.Contents{State: store.NotFound}}, {advance: time.Hour}},
	"a lease lapses":       {takeByA, {advance: time.Hour}, {update: "a", action: store.StoreValue, refused: true}},
	"a renewal": {takeByA, {advance: 40 * time.Minute, want: leasedByA}, {update: "a", action: store.Renew, want: leasedByA},
		{advance: 40 * time.Minute, want: leasedByA}},
	"a takeover": {takeByA, {acquire: "b", replace: store.ReplaceToken, expected: "c", refused: true, want: leasedByA},
		{acquire: "b", replace: store.ReplaceToken, expected: "a", want: leasedByB}},
	"an undecodable value": {takeByA, storeByA, {acquire: "b", replace: store.ReplaceDigest, expected: entry.Digest("", "", "w"), refused: true, want: fresh},
		{acquire: "b", replace: store.ReplaceDigest, expected: entry.Digest("", "", "v"), want: leasedByB}},
	"a refresh": {takeByA, storeByA, becomeStale, {acquire: "b", want: refreshedBy("b")}, {acquire: "c", refused: true, want: refreshedBy("b")},
		{acquire: "c", replace: store.ReplaceToken, expected: "b", want: refreshedBy("c")}, {update: "c", action: store.Remove}},
	"a pause": {takeByA, storeByA, becomeStale, {acquire: "b", want: refreshedBy("b")}, {update: "b", action: store.Release, want: paused},
		{acquire: "c", refused: true, want: paused}, {acquire: "c", replace: store.ReplacePause, want: refreshedBy("c")}},
	"a refresh outlasts the window": {takeByA, storeByA, {advance: 270 * time.Minute, want: stale}, {acquire: "b", want: refreshedBy("b")},
		{advance: 50 * time.Minute, want: refreshedBy("b")}, {update: "b", action: store.Renew, want: refreshedBy("b")},
		{advance: 50 * time.Minute, want: refreshedBy("b")}, {update: "b", action: store.StoreValue, want: fresh}},
}

func checkContract(t *testing.T, s load.Store, advance func(time.Duration)) {
	for name, steps := range contract {
		for _, wasAbsent := range []bool{false, true} {
			ref := store.Ref{Key: name + map[bool]string{true: ", wasAbsent"}[wasAbsent]}
			for i, step := range steps {
				result := step.take(s, ref, wasAbsent, advance)
				require.NoError(t, result.Err)
				assert.Equal(t, step.refused, result.Status == store.Refused, "%s, step %d", ref.Key, i)
				got := s.ReadMany(ctx, []store.Ref{ref}, store.ReadPolling)[0]
				got.TTL, got.Size = 0, 0
				require.Equal(t, store.ReadReply{Contents: step.want}, got, "%s, step %d", ref.Key, i)
				if step.refused && step.acquire != "" {
					result.TTL, result.Size = 0, 0
					assert.Equal(t, step.want, result.Contents, "%s, step %d", ref.Key, i)
				}
			}
		}
	}
}

func (step *contractStep) take(s load.Store, ref store.Ref, wasAbsent bool, advance func(time.Duration)) store.WriteReply {
	switch {
	case step.acquire != "":
		request := store.LeaseRequest{Ref: ref, WasAbsent: wasAbsent, Replace: step.replace, Expected: step.expected}
		return s.AcquireLeases(ctx, store.LeaseOptions{Token: step.acquire, TTL: time.Hour}, []store.LeaseRequest{request})[0]
	case step.update != "":
		item := store.Item{Ref: ref, TTL: time.Hour}
		if step.action == store.StoreValue {
			item.Payload = "v"
		}
		return s.UpdateLeases(ctx, []store.LeaseUpdate{{Item: item, Token: step.update, Action: step.action, WasAbsent: wasAbsent}})[0]
	}
	advance(step.advance)
	return store.WriteReply{Status: store.Done}
}

func TestFakeStore_KeepsTheContract(t *testing.T) {
	f := newFake(contractWindow)
	checkContract(t, f, f.advance)
}

func TestStore_KeepsTheContract(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		c, err := conn.New(s.Client(), redistest.Patience)
		require.NoError(t, err)
		defer c.Close()
		checkContract(t, store.New(c, store.Config{StaleWindow: contractWindow}), s.Advance)
	})
}
