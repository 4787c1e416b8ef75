package store

import (
	"github.com/typedcache/typedcache/internal/local"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// StartLocal returns a tier that holds the tokens which reads come across, and hears of
// their invalidation. config.Prefix is set here.
func (s *Store) StartLocal(config local.Config) (*local.Tier, error) {
	config.Prefix = s.tagKeys.TokenPrefix()
	tier, err := local.New(s.tagKeys.Conn, config)
	if err == nil {
		s.tokenTier = tier
		s.Tags.tiers.Store(tier, true)
	}
	return tier, err
}

// CloseLocal ends what StartLocal began, if anything.
func (s *Store) CloseLocal() {
	if s.tokenTier != nil {
		s.Tags.tiers.Delete(s.tokenTier)
		s.tokenTier.Close()
	}
}

// beginLocal must come before the read whose tokens go to keepLocal.
func (s *Store) beginLocal(tags []entry.Tag) []local.Version {
	if s.tokenTier == nil {
		return nil
	}
	tickets := make([]local.Version, len(tags))
	for i, tag := range tags {
		ticket := s.tokenTier.Version(tag.Name())
		// After the ticket: a tag that is queued from now on is dropped afterwards, which voids it.
		if !s.Tags.queue.Has(tag) {
			tickets[i] = ticket
		}
	}
	return tickets
}

func (s *Store) keepLocal(tickets []local.Version, read tokenSet) {
	if tickets == nil {
		return
	}
	for i, token := range read.tokens {
		if token.Value != "" && !token.Redirected {
			s.tokenTier.KeepToken(tickets[i], read.tags[i].Name(), token.Value)
		}
	}
}
