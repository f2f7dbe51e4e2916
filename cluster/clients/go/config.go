package barelog

import (
	"cmp"
	"strings"
	"time"
	"unicode"
)

// Config holds a [Client]'s settings. A field that is zero takes its default.
type Config struct {
	// Token is the cluster's token. It goes only to the roster's nodes; with http://, in clear text.
	Token string
	// CA holds certificates in PEM, which the client trusts in place of the system's roots.
	CA []byte
	// Timeout is how long a call may take with all its retries, beyond a fetch's wait, if its
	// context has no deadline. The default is 30 s.
	Timeout time.Duration
	// AttemptTimeout is how long one node may take to answer before the next is asked. The default
	// is 2 s. Large requests and long polls get more, and so does a call that has timed out before.
	AttemptTimeout time.Duration
	// ConnectTimeout is how long a connection and its first answer may take. The default is 1 s.
	ConnectTimeout time.Duration
}

// forever bounds every timeout, so that sums and multiples of them cannot overflow.
const forever = 365 * 24 * time.Hour

func (c Config) withDefaults() (Config, error) {
	if min(c.Timeout, c.AttemptTimeout, c.ConnectTimeout) < 0 {
		return c, errorf(ErrInvalid, "a timeout is negative; leave it zero for its default")
	}
	if !fitsHeader(c.Token) {
		return c, errorf(ErrInvalid, "a token is one line of text, with no spaces at its ends")
	}
	c.Timeout = timeoutOr(c.Timeout, 30*time.Second)
	c.AttemptTimeout = timeoutOr(c.AttemptTimeout, 2*time.Second)
	c.ConnectTimeout = timeoutOr(c.ConnectTimeout, time.Second)
	return c, nil
}

func timeoutOr(timeout, fallback time.Duration) time.Duration {
	return min(cmp.Or(timeout, fallback), forever)
}

func fitsHeader(value string) bool {
	return strings.TrimSpace(value) == value && !strings.ContainsFunc(value, unicode.IsControl)
}
