package tags

import (
	"context"
	"slices"
	"time"

	"github.com/typedcache/typedcache/internal/store/entry"
)

// NoToken is stored for a tag that has no token, such as a held one. It never matches.
const NoToken = "----------------"

// Attachment describes the tags of an entry that is about to be written.
type Attachment struct {
	// Tags are to be added to TagTokens. They are sorted.
	Tags []entry.Tag
	// TagTokens are the tags that the entry has already. They keep their tokens, so that an entry
	// stays invalid if one of them has been invalidated since it was read.
	TagTokens entry.TagTokens
	// KeyTTL is the TTL of the entry's key, which the keys of its tags must outlive.
	KeyTTL time.Duration
	// CheckOnly is true if the entry will not be stored, so that no token needs to be created.
	CheckOnly bool
}

// Attach adds the Tags of each attachment to its TagTokens, and makes the keys of all its tags
// outlive the entry. It returns the tokens that those tags have now.
func (c *Client) Attach(ctx context.Context, attachments []Attachment) (Tokens, error) {
	var extensions []extension
	added := make([][]entry.Tag, len(attachments))
	for i, a := range attachments {
		kept := a.TagTokens.Tags()
		added[i] = slices.DeleteFunc(slices.Clone(a.Tags), func(tag entry.Tag) bool { return entry.Includes(kept, tag) })
		if len(kept)+len(added[i]) > entry.MaxTags {
			return Tokens{}, entry.ErrTooManyTags
		}
		for j, tag := range slices.Concat(kept, added[i]) {
			extensions = append(extensions, extension{tag: tag, ttl: a.KeyTTL, create: j >= len(kept) && !a.CheckOnly})
		}
	}
	current := c.keys.extend(ctx, extensions)
	if err := current.Err(); err != nil {
		return Tokens{}, err
	}
	for i := range attachments {
		attachments[i].TagTokens = current.appendTo(attachments[i].TagTokens, added[i])
	}
	return current, nil
}

// appendTo returns tagTokens followed by each of tags with its token in t.
func (t Tokens) appendTo(tagTokens entry.TagTokens, tags []entry.Tag) entry.TagTokens {
	pairs := []byte(tagTokens)
	for _, tag := range tags {
		token, _ := t.find(tag)
		if len(token.value) != entry.TokenSize {
			token.value = NoToken
		}
		pairs = entry.AppendPair(pairs, tag, token.value)
	}
	return entry.TagTokens(pairs)
}

// Extend makes the keys of the tags in each TagTokens outlive its KeyTTL, and returns the tokens
// that those tags have now. It creates no token.
func (c *Client) Extend(ctx context.Context, attachments []Attachment) Tokens {
	return c.keys.extend(ctx, extensionsOf(attachments))
}

func extensionsOf(attachments []Attachment) (extensions []extension) {
	for _, a := range attachments {
		for tag := range a.TagTokens.All() {
			extensions = append(extensions, extension{tag: tag, ttl: a.KeyTTL})
		}
	}
	return extensions
}
