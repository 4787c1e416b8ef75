package tags

import (
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/local"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// Client is one cache's access to a [Group].
type Client struct {
	group *Group
	keys  keyspace
	// sharesConn is true if the tags are on the cache's own go-redis client. Commands about tags
	// can then be sent in the same pipeline as commands about entries.
	sharesConn bool
	tier       *local.Tier // It keeps tokens, and is nil unless the cache has a local tier.
}

// NewClient returns the Client of a cache that sends its commands through c. It raises the
// Group's SourceLag to the cache's.
func (g *Group) NewClient(c *conn.Conn, sourceLag time.Duration) *Client {
	storeMax(&g.sourceLag, uint64(sourceLag))
	client := &Client{group: g, keys: g.keys, sharesConn: c.SameClient(g.keys.conn)}
	if client.sharesConn {
		client.keys.conn = c
	}
	return client
}

// WithoutLocalTier returns a copy of c whose reads leave the local tier as it is.
func (c *Client) WithoutLocalTier() *Client {
	return &Client{group: c.group, keys: c.keys, sharesConn: c.sharesConn}
}

// StartLocalTier returns a tier that keeps the tokens which reads find, until they are
// invalidated. It sets config.Prefix itself.
func (c *Client) StartLocalTier(config local.Config) (*local.Tier, error) {
	config.Prefix = c.keys.prefix + tokenInfix
	tier, err := local.New(c.keys.conn, config)
	if err == nil {
		c.tier = tier
		c.group.tiers.Store(tier, true)
	}
	return tier, err
}

// Close closes the local tier, if there is one.
func (c *Client) Close() {
	if c.tier != nil {
		c.group.tiers.Delete(c.tier)
		c.tier.Close()
	}
}

// localVersions must be called before the read whose tokens are given to [Client.storeLocal].
func (c *Client) localVersions(tags []entry.Tag) []local.Version {
	if c.tier == nil {
		return nil
	}
	versions := make([]local.Version, len(tags))
	for i, tag := range tags {
		version := c.tier.Version(tag.Name())
		// The queue is checked after the version is taken. A tag that is queued from now on is
		// also dropped from the tier afterwards, which makes the version outdated.
		if !c.group.retries.Has(tag) {
			versions[i] = version
		}
	}
	return versions
}

func (c *Client) storeLocal(versions []local.Version, read Tokens) {
	if versions == nil {
		return
	}
	for i, token := range read.tokens {
		if token.value != "" && !token.redirected {
			c.tier.KeepToken(versions[i], read.tags[i].Name(), token.value)
		}
	}
}
