package barelog

import (
	"context"
	"errors"
	"net/http"
	"time"
)

// maxEnding is how long the ending of sessions may hold up a close.
const maxEnding = 2 * time.Second

// A session makes it safe to send an append again. One goroutine has it at a time.
type session struct {
	id     string
	window int    // how many appends it may have in flight
	number uint64 // the last that is spent
}

// openSession opens a session. While the partition has too many, one from spare will do.
func openSession(ctx context.Context, t target, ordered bool, spare func() *session) (*session, error) {
	type opened struct {
		Session string `json:"session"`
		Window  int    `json:"window"`
	}
	req := t.request(http.MethodPost, "/sessions", opensSession)
	if ordered {
		req = req.with("ordered", "true")
	}
	var pause backoff
	for {
		answer, err := ask[opened](ctx, t, req)
		switch {
		case err == nil && (answer.Session == "" || !fitsHeader(answer.Session)):
			return nil, unreadable(req, "it has no session")
		case err == nil:
			return &session{id: answer.Session, window: max(answer.Window, 1)}, nil
		// An opening finds no partition when a deletion overtakes it.
		case !errors.Is(err, ErrBusy) && !errors.Is(err, ErrNoPartition):
			return nil, err
		case !pause.sleep(ctx):
			return nil, outOfTime(ctx, failure(err))
		}
		if s := spare(); s != nil {
			return s, nil
		}
	}
}

// end reports no failure, since a server displaces a session that is not ended.
func (s *session) end(ctx context.Context, t target) {
	ctx, cancel := context.WithTimeout(ctx, min(t.timeout, maxEnding))
	defer cancel()
	_, _ = t.send(ctx, t.request(http.MethodDelete, "/sessions/"+escape(s.id), harmless))
}

// endsSession reports whether the server no longer has the session of an append that failed so.
func endsSession(err error) bool {
	return errors.Is(err, ErrSessionGone) || errors.Is(err, ErrNoPartition)
}
