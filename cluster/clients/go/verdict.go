package barelog

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
)

// A verdict is what one attempt means for its call.
type verdict struct {
	err      *Error // nil for a success
	doubtful bool   // it may have taken effect
	goOn     bool   // another node may serve the call
	hint     string // the primary's address, if the node has named one
}

func judge(resp response, err error) verdict {
	if err != nil {
		e := failure(err)
		return verdict{
			err:      e,
			doubtful: e.Kind == ErrNoAnswer || e.Kind == ErrProtocol,
			goOn:     e.Kind == ErrNoAnswer || e.Kind == ErrUnreachable || e.Kind == ErrTLS,
		}
	}
	if resp.status == http.StatusOK {
		return verdict{}
	}
	r, ok := parseRefusal(resp.body)
	if !ok {
		// Something else has answered, such as a proxy, and its word proves nothing.
		return verdict{
			err:      errorf(ErrProtocol, "the answer, status %d, is not barelog's; check the roster", resp.status),
			doubtful: true,
			goOn:     resp.status >= 500 || resp.status == http.StatusTooManyRequests,
		}
	}
	v := verdict{err: r.toError(), hint: r.PrimaryAddress}
	switch {
	case v.err.Kind == ErrSessionGone:
		// Its outcome speaks of earlier attempts. This one stored nothing.
	case r.Outcome != "not_stored":
		v.doubtful, v.goOn = true, true
	case v.err.Kind == ErrUnavailable, v.err.Kind == ErrBusy:
		v.goOn = true
	}
	return v
}

// isFromPrimary reports whether only a primary gives this answer.
func (v verdict) isFromPrimary() bool {
	if v.err == nil {
		return true
	}
	switch v.err.Kind {
	case ErrWrongOffset, ErrWrongPosition, ErrOutOfRange, ErrTrimmed, ErrNoRecord, ErrNoPosition:
		return true
	}
	return false
}

// summarize says why no node has served a call, from the last error of each.
func summarize(nodes []*node, errs map[*node]*Error) *Error {
	var reasons strings.Builder
	var cause error
	count := map[Kind]int{}
	for _, n := range nodes {
		if e := errs[n]; e != nil {
			fmt.Fprintf(&reasons, " [%s: %s]", n.address, e.message)
			cause = cmp.Or(cause, e.cause)
			count[e.Kind]++
		}
	}
	switch {
	case count[ErrTLS] == len(nodes):
		return errorf(ErrTLS, "TLS failed%s", &reasons).because(cause)
	case count[ErrBusy] > 0:
		return errorf(ErrBusy, "the cluster is too busy; try again later%s", &reasons)
	case count[ErrUnreachable]+count[ErrTLS] == len(errs):
		return errorf(ErrUnreachable, "no node can be reached; check the roster and the servers%s", &reasons)
	}
	return errorf(ErrUnavailable, "no primary answered in time; check that a quorum is up%s", &reasons)
}
