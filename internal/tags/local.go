package tags

import (
	"github.com/typedcache/typedcache/internal/local"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// StartLocal returns a tier that holds the tokens which reads come across, and hears of
// their invalidation. config.Prefix is set here.
func (s *Store) StartLocal(config local.Config) (*local.Tier, error) {
	config.Prefix = s.keys.TokenPrefix()
	tier, err := local.New(s.keys.Conn, config)
	if err == nil {
		s.tier = tier
		s.group.tiers.Store(tier, true)
	}
	return tier, err
}

// CloseLocal ends what StartLocal began, if anything.
func (s *Store) CloseLocal() {
	if s.tier != nil {
		s.group.tiers.Delete(s.tier)
		s.tier.Close()
	}
}

// beginLocal must come before the read whose tokens go to keepLocal.
func (s *Store) beginLocal(tags []entry.Tag) []local.Ticket {
	if s.tier == nil {
		return nil
	}
	tickets := make([]local.Ticket, len(tags))
	for i, tag := range tags {
		ticket := s.tier.Begin(store.TagName(tag))
		// After the ticket: a tag that is queued from now on is dropped afterwards, which voids it.
		if !s.group.queue.Has(tag) {
			tickets[i] = ticket
		}
	}
	return tickets
}

func (s *Store) keepLocal(tickets []local.Ticket, read tokenSet) {
	if tickets == nil {
		return
	}
	for i, token := range read.tokens {
		if token.Value != "" && !token.Redirected {
			s.tier.KeepToken(tickets[i], store.TagName(read.tags[i]), token.Value)
		}
	}
}
