package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// A baseline is this same program, built by baseline.sh against an earlier revision of the
// library. It runs as a child process, sets up each row on the parent's server, and takes a
// sample when the parent asks for one. So the two revisions alternate as other contenders do.

const (
	// baselineVariable is set in the environment of the child.
	baselineVariable = "TYPEDCACHE_BENCHMARK_BASELINE"
	baselineSuffix   = " (baseline)"
	// minOfBaseline is the share of the baseline's speed below which a row is reported as missed.
	minOfBaseline = 0.9
)

func isBaseline(name string) bool { return strings.HasSuffix(name, baselineSuffix) }

// baselineRequest asks the child to set up Row, or else to measure Contender, or else to close its lab.
type baselineRequest struct {
	Row, Addr, Prefix string
	Scale             scale
	Contender         string
	SampleTime        time.Duration
}

type baselineReply struct {
	Go         string
	Contenders []string
	Sample     sample
	Error      string
}

// baseline is the parent's side of the child.
type baseline struct {
	child    *exec.Cmd
	requests io.WriteCloser
	replies  *json.Decoder
}

func startBaseline(program string) *baseline {
	child := exec.Command(program)
	child.Env = append(os.Environ(), baselineVariable+"=1")
	child.Stderr = os.Stderr
	b := &baseline{child, must(child.StdinPipe()), json.NewDecoder(must(child.StdoutPipe()))}
	check(child.Start())
	reply, err := b.ask(baselineRequest{})
	if err == nil && reply.Go != describeGo() {
		err = fmt.Errorf("the baseline was built with %s, and this program with %s", reply.Go, describeGo())
	}
	if err != nil {
		b.stop()
		check(err)
	}
	return b
}

// stop ends the child, which exits at the end of its input.
func (b *baseline) stop() {
	_ = b.requests.Close()
	_ = b.child.Wait()
}

func (b *baseline) ask(request baselineRequest) (reply baselineReply, err error) {
	if err = json.NewEncoder(b.requests).Encode(request); err == nil {
		err = b.replies.Decode(&reply)
	}
	if err == nil && reply.Error != "" {
		err = errors.New(reply.Error)
	}
	if err != nil {
		err = fmt.Errorf("baseline: %w", err)
	}
	return reply, err
}

// join sets up the row in the child. It returns the contenders with the child's version of
// each of ours beside it, and a target for each such pair.
func (b *baseline) join(l *lab, addr string, e experiment, contenders []contender) (all []contender, targets []target) {
	l.onClose(func() { _, _ = b.ask(baselineRequest{}) })
	theirs := must(b.ask(baselineRequest{Row: e.name, Addr: addr, Prefix: l.baselinePrefix(), Scale: l.scale})).Contenders
	for _, c := range contenders {
		all = append(all, c)
		if !e.hasBaseline(c.name) || !slices.Contains(theirs, c.name) {
			continue
		}
		twin := contender{name: c.name + baselineSuffix, startsCold: c.startsCold}
		twin.measure = func(d time.Duration) (sample, error) {
			reply, err := b.ask(baselineRequest{Contender: c.name, SampleTime: d})
			return reply.Sample, err
		}
		all, targets = append(all, twin), append(targets, faster(c.name, twin.name, minOfBaseline))
	}
	return all, targets
}

// baselineChild is the state of the child.
type baselineChild struct {
	lab *lab
	row scenario
}

func serveAsBaseline(in io.Reader, out io.Writer) {
	child := baselineChild{lab: &lab{}}
	defer func() { child.lab.close() }()
	requests := json.NewDecoder(in)
	for requests.More() {
		var request baselineRequest
		check(requests.Decode(&request))
		reply := baselineReply{Go: describeGo()}
		if err := catch(func() { child.answer(request, &reply) }); err != nil {
			reply.Error = err.Error()
		}
		check(json.NewEncoder(out).Encode(reply))
	}
}

func (b *baselineChild) answer(request baselineRequest, reply *baselineReply) {
	switch {
	case request.Row != "":
		reply.Contenders = b.setUp(request)
	case request.Contender != "":
		i := slices.IndexFunc(b.row.contenders, func(c contender) bool { return c.name == request.Contender })
		reply.Sample = must(b.row.measure(b.row.contenders[i], request.SampleTime))
	default:
		b.lab.close()
		*b = baselineChild{lab: &lab{}}
	}
}

// setUp returns the names of the row's contenders. There are none if the row is newer than the baseline.
func (b *baselineChild) setUp(request baselineRequest) (names []string) {
	if b.lab.prefix != request.Prefix {
		b.lab = &lab{scale: request.Scale, addr: request.Addr, nodes: []string{request.Addr}, prefix: request.Prefix, oursOnly: true}
	}
	for _, e := range allExperiments(request.Scale) {
		if e.name != request.Row {
			continue
		}
		contenders := e.setUp(b.lab)
		b.row = scenario{e.name, e.goroutines, contenders, b.lab.servers()}
		for _, c := range contenders {
			names = append(names, c.name)
		}
	}
	return names
}
