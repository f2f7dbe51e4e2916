package barelog

import (
	"context"
	"maps"
	"net/http"
)

// A committer stores the position of a consumer that has a name.
type committer struct {
	target    target
	request   request
	confirmed uint64          // the last position that is known to be stored, or NoPosition
	doubtful  map[uint64]bool // those that were sent since, with no answer
}

func newCommitter(t target, name string, positions map[string]uint64) (*committer, error) {
	// Positions only rise, so the condition refuses a copy that comes late.
	req, err := positionRequest(t, http.MethodPut, name, guarded)
	if err != nil {
		return nil, err
	}
	confirmed, ok := positions[name]
	if !ok {
		confirmed = NoPosition
	}
	return &committer{target: t, request: req, confirmed: confirmed, doubtful: map[uint64]bool{}}, nil
}

func (c *committer) commit(ctx context.Context, position uint64) error {
	ctx, cancel := beginCall(ctx, c.target.timeout)
	defer cancel()
	for c.confirmed != position {
		stored := position
		if err := storePosition(ctx, c.target, expectPosition(c.request, c.confirmed), position); err != nil {
			e := failure(err)
			if e.unknown {
				c.doubtful[position] = true
			}
			if e.Kind != ErrWrongPosition || !c.doubtful[e.Position] {
				return err
			}
			stored = e.Position
		}
		c.confirmed = stored
		maps.DeleteFunc(c.doubtful, func(sent uint64, _ bool) bool { return sent <= stored })
	}
	return nil
}
