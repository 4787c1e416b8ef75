// Package codectest checks a codec against the contract of [codec.Codec], and
// compares codecs on a value of your own.
package codectest

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/value/compare"
)

// sampleRecord has only the kinds of field that every general codec can store.
type sampleRecord struct {
	ID     int64
	Name   string
	Price  float64
	Active bool
	Tags   []string
	Blob   []byte
	Counts map[string]int
	Next   *sampleRecord
}

func newRecord(n int) sampleRecord {
	return sampleRecord{
		ID: math.MaxInt64 - int64(n), Name: fmt.Sprintf("naïve \"日本\" <%d>\n", n), Price: -0.1 * float64(n), Active: true,
		Tags: []string{"a", strings.Repeat("long ", 20*n)}, Blob: []byte{0xc1, 0, byte(n), 0xff},
		Counts: map[string]int{"x": n, "y": -1}, Next: &sampleRecord{Name: "inner"},
	}
}

// sampler returns the nth of a series of different values, each as a new *T.
type sampler func(n int) any

func series[T any](nth func(n int) T) sampler { return func(n int) any { return new(nth(n)) } }

var (
	records = series(newRecord)
	texts   = []sampler{
		series(func(n int) string { return strings.Repeat("naïve 日本 ", n*n) }),
		series(func(n int) []byte { return bytes.Repeat([]byte{0xc1, 1, byte(n), 0xff}, n*n) }),
	}
	general = []sampler{
		records,
		series(func(int) sampleRecord { return sampleRecord{} }),
		series(func(n int) []sampleRecord { return []sampleRecord{newRecord(n), newRecord(n + 1)} }),
		series(func(n int) map[string]string { return map[string]string{"k": fmt.Sprint(n), "": ""} }),
		series(func(n int) int { return 45 + n }),
		series(func(n int) bool { return n%2 == 0 }),
	}
)

// Run checks that c returns the values that it was given, shares no memory with its callers, is
// safe for concurrent use, and returns an error for truncated input. Run the test with -race for
// the full check.
//
// It tries structs, maps, slices and scalars. A codec that refuses structs, as [codec.Raw] does, is
// tried only on strings and bytes.
func Run(t *testing.T, c codec.Codec) {
	t.Helper()
	for _, check := range checks {
		t.Run(check.name, func(t *testing.T) {
			if err := verify(c, check.run); err != nil {
				t.Error(err)
			}
		})
	}
}

var checks = []struct {
	name string
	run  func(codec.Codec, sampler) error
}{
	{"RoundTrips", roundTrips},
	{"SharesNoMemory", sharesNoMemory},
	{"ConcurrentUse", concurrentUse},
	{"RefusesCutInput", refusesCutInput},
}

func verify(c codec.Codec, check func(codec.Codec, sampler) error) error {
	return guard(func() error {
		samples := texts
		if _, err := c.Marshal(records(1)); err == nil {
			samples = slices.Concat(general, texts)
		}
		for _, s := range samples {
			if err := check(c, s); err != nil {
				return fmt.Errorf("with a %v: %w", reflect.TypeOf(s(0)).Elem(), err)
			}
		}
		return nil
	})
}

func guard(fn func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("the codec panicked: %v", p)
		}
	}()
	return fn()
}

func blank(like any) any { return reflect.New(reflect.TypeOf(like).Elem()).Interface() }

// difference returns the path to the first part of *want that *got has lost.
func difference(want, got any) (where string, differs bool) {
	losses := compare.Rules{IgnoreHidden: true}.Compare(reflect.ValueOf(want), reflect.ValueOf(got)).Paths
	if len(losses) == 0 {
		return "", false
	}
	return losses[0], true
}

// roundTrip returns the encoding of *want, and what that decodes to.
func roundTrip(c codec.Codec, want any) (data []byte, got any, err error) {
	if data, err = c.Marshal(want); err != nil {
		return nil, nil, fmt.Errorf("in Marshal: %w", err)
	}
	got = blank(want)
	if err := c.Unmarshal(bytes.Clone(data), got); err != nil {
		return nil, nil, fmt.Errorf("in Unmarshal: %w", err)
	}
	if where, differs := difference(want, got); differs {
		return nil, nil, fmt.Errorf("value%s came back changed", where)
	}
	return data, got, nil
}

func roundTrips(c codec.Codec, s sampler) error {
	for _, n := range []int{0, 1, 3, 7, 100} {
		value := s(n)
		if _, _, err := roundTrip(c, value); err != nil {
			return err
		}
		if !reflect.DeepEqual(value, s(n)) {
			return errors.New("the value was changed by Marshal")
		}
	}
	return nil
}

func sharesNoMemory(c codec.Codec, s sampler) error {
	for _, n := range []int{2, 100} {
		value := s(n)
		data, first, err := roundTrip(c, value)
		if err != nil {
			return err
		}
		saved := bytes.Clone(data)
		if _, _, err := roundTrip(c, s(n-1)); err != nil {
			return err
		}
		if !bytes.Equal(data, saved) {
			return errors.New("a later call changed the bytes that Marshal had returned")
		}
		got := blank(value)
		if err := c.Unmarshal(data, got); err != nil {
			return fmt.Errorf("in Unmarshal: %w", err)
		}
		if !bytes.Equal(data, saved) {
			return errors.New("its input was changed by Unmarshal")
		}
		clear(data)
		for _, v := range []any{value, first, got} {
			if where, differs := difference(s(n), v); differs {
				return fmt.Errorf("value%s shares memory with the encoded bytes, or with a later call", where)
			}
		}
	}
	return nil
}

func concurrentUse(c codec.Codec, s sampler) error {
	failures := make([]error, 8)
	var wg sync.WaitGroup
	for g := range failures {
		wg.Go(func() {
			for i := 0; i < 50 && failures[g] == nil; i++ {
				failures[g] = guard(func() error {
					_, _, err := roundTrip(c, s(g+i%5))
					return err
				})
			}
		})
	}
	wg.Wait()
	return errors.Join(failures...)
}

func refusesCutInput(c codec.Codec, s sampler) error {
	value := s(3)
	data, _, err := roundTrip(c, value)
	// A prefix of a number or of a raw string can itself be a valid value.
	_, strict := value.(*sampleRecord)
	for end := 0; err == nil && end < len(data); end++ {
		got := blank(value)
		if c.Unmarshal(bytes.Clone(data[:end]), got) == nil && strict {
			if _, differs := difference(value, got); differs {
				err = fmt.Errorf("the first %d of %d bytes were decoded without an error", end, len(data))
			}
		}
	}
	return err
}
