package barelog

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func TestRosterHasEachNodeOnceInOneSpelling(t *testing.T) {
	r, err := parseRoster(" HTTPS://Db1:7400/, https://[0:0::1]:01,db1:7400 ")
	if want := []string{"db1:7400", "[::1]:1"}; err != nil || r.scheme != "https" || !slices.Equal(r.addresses, want) {
		t.Errorf("got %v, %v; want https and %v", r, err, want)
	}
}

func TestBadRosterIsRefusedAndQuotesNoPassword(t *testing.T) {
	for _, text := range []string{
		"", "http", "a:1", "ftp://a:1", "http://a", "http://:1", "http://a:0", "http://a:65536", "http://a:+1",
		"http://a:1,", "http://a:1,https://b:1", "http://a b:1", "http://a/b:1", "http://::1:1", "http://[a]:1",
		"http://[127.0.0.1]:1", "http://a:1?x", "http://me:secret@a:1", "http://me:secret,x@a:1",
	} {
		if _, err := parseRoster(text); !errors.Is(err, ErrInvalid) || strings.Contains(err.Error(), "secret") {
			t.Errorf("parseRoster(%q) = %v; want ErrInvalid", text, err)
		}
	}
}
