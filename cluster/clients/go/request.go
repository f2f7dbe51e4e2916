package barelog

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// A replay says what sending a request again may do, when nobody knows what became of it.
type replay int

const (
	// harmless is a read, or the end of a session.
	harmless replay = iota
	// opensSession is harmless too, but "busy" goes back to a caller who may find an idle session.
	opensSession
	// guarded takes effect at most once, because of its session or its condition.
	guarded
	// never might undo a later write.
	never
)

// A request is what a call asks, before it is known which node gets it.
type request struct {
	method    string
	path      string // percent-encoded, as query is
	query     string
	replay    replay
	mediaType string
	body      []byte
	accept    string
	session   string
	number    uint64
	pollUntil time.Time // a retry waits only for what is left
}

func (r request) isWrite() bool { return r.replay == guarded || r.replay == never }

// wait is how long a node may hold the request before it answers.
func (r request) wait() time.Duration {
	if r.pollUntil.IsZero() {
		return 0
	}
	return max(0, time.Until(r.pollUntil))
}

func (r request) with(name, value string) request {
	if r.query != "" {
		r.query += "&"
	}
	r.query += name + "=" + escape(value)
	return r
}

func (r request) withUint(name string, value uint64) request {
	return r.with(name, strconv.FormatUint(value, 10))
}

func (r request) withBody(mediaType string, body []byte) request {
	r.mediaType, r.body = mediaType, body
	return r
}

// An object is a JSON body. It holds only strings and integers, which always encode.
type object map[string]any

func (r request) withJSON(fields object) request {
	body, _ := json.Marshal(fields)
	return r.withBody("application/json", body)
}

func (r request) inSession(id string, number uint64) request {
	r.session, r.number = id, number
	return r
}

// escape encodes dots too, which url.PathEscape leaves: "." and ".." are valid names.
func escape(text string) string {
	var b strings.Builder
	for _, c := range []byte(text) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_' {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, "%%%02X", c)
		}
	}
	return b.String()
}

// segment makes a name one segment of a path.
func segment(whose, name string) (string, error) {
	const maxName = 255
	if len(name) == 0 || len(name) > maxName {
		return "", errorf(ErrInvalid, "a %s's name has 1 to %d bytes, and this one has %d", whose, maxName, len(name))
	}
	if !utf8.ValidString(name) {
		return "", errorf(ErrInvalid, "a %s's name is UTF-8, and %q is not", whose, name)
	}
	return escape(name), nil
}
