package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/typedcache/typedcache/session"
)

type sessionReport struct {
	ID       text      `json:"id"`
	Device   text      `json:"device"`
	Started  time.Time `json:"started"`
	LastUsed time.Time `json:"last_used"`
	Ends     time.Time `json:"ends"`
}

type sessionsReport []sessionReport

func (s *server) manager() (*session.Manager, error) {
	return session.New(s.client, session.Options{Prefix: s.sessionsPrefix, Timeout: timeout, OnError: quiet})
}

func (s *server) sessions(ctx context.Context, operands []string) (printable, error) {
	manager, err := s.manager()
	if err != nil {
		return nil, err
	}
	live, err := manager.List(ctx, operands[0])
	if err != nil {
		return nil, err
	}
	r := sessionsReport{}
	for _, info := range live {
		r = append(r, sessionReport{text(info.ID), text(info.Device), info.Started.UTC(), info.LastUsed.UTC(), info.Ends.UTC()})
	}
	return r, nil
}

func (r sessionsReport) print(w io.Writer) {
	if len(r) == 0 {
		fmt.Fprintln(w, "no live sessions")
		return
	}
	fmt.Fprintln(w, "ID\tSTARTED\tLAST USED\tENDS\tDEVICE")
	for _, s := range r {
		fmt.Fprintf(w, "%v\t%s\t%s\t%s\t%v\n",
			s.ID, s.Started.Format(time.RFC3339), s.LastUsed.Format(time.RFC3339), s.Ends.Format(time.RFC3339), s.Device)
	}
}

type revokeReport struct {
	Revoked int `json:"revoked"` // It counts the sessions that were live just before.
}

func (s *server) revoke(ctx context.Context, operands []string) (printable, error) {
	manager, err := s.manager()
	if err != nil {
		return nil, err
	}
	user := operands[0]
	live, err := manager.List(ctx, user)
	if err != nil {
		return nil, err
	}
	if len(operands) == 1 {
		err = manager.RevokeAll(ctx, user)
	} else {
		live = slices.DeleteFunc(live, func(info session.Info) bool { return info.ID != operands[1] })
		err = manager.Revoke(ctx, user, operands[1])
	}
	if err != nil {
		return nil, err
	}
	return revokeReport{len(live)}, nil
}

func (r revokeReport) print(w io.Writer) {
	if r.Revoked == 0 {
		fmt.Fprintln(w, "no such session was live: check the user and -sessions")
		return
	}
	fmt.Fprintf(w, "sessions revoked: %d\n", r.Revoked)
}
