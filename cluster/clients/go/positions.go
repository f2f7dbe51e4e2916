package barelog

import (
	"context"
	"errors"
	"math"
	"net/http"
)

// NoPosition stands for the position of a consumer that has none. No offset is so high.
const NoPosition uint64 = math.MaxUint64

// Position returns a consumer's position, or [ErrNoPosition] if it has none.
func (p *Partition) Position(ctx context.Context, consumer string) (uint64, error) {
	t := p.target()
	req, err := positionRequest(t, http.MethodGet, consumer, harmless)
	if err != nil {
		return 0, err
	}
	return t.askOffset(ctx, req)
}

// Positions returns every consumer's position.
func (p *Partition) Positions(ctx context.Context) (map[string]uint64, error) {
	type listing struct {
		Positions map[string]uint64 `json:"positions"`
	}
	t := p.target()
	answer, err := ask[listing](ctx, t, t.request(http.MethodGet, "/positions", harmless), "positions")
	return answer.Positions, err
}

// SetPosition stores a consumer's position, which is at most the next offset.
func (p *Partition) SetPosition(ctx context.Context, consumer string, offset uint64) error {
	t := p.target()
	req, err := positionRequest(t, http.MethodPut, consumer, never)
	if err != nil {
		return err
	}
	return storePosition(ctx, t, req, offset)
}

// SetPositionIf stores a consumer's position only if it has the expected one, which may be
// [NoPosition]. Otherwise it fails with [ErrWrongPosition].
func (p *Partition) SetPositionIf(ctx context.Context, consumer string, expected, offset uint64) error {
	t := p.target()
	req, err := positionRequest(t, http.MethodPut, consumer, never)
	if err != nil {
		return err
	}
	return storePosition(ctx, t, expectPosition(req, expected), offset)
}

// RemovePosition drops a consumer's position, if it has one.
func (p *Partition) RemovePosition(ctx context.Context, consumer string) error {
	t := p.target()
	req, err := positionRequest(t, http.MethodDelete, consumer, never)
	if err != nil {
		return err
	}
	if err := t.tell(ctx, req); !errors.Is(err, ErrNoPosition) || errors.Is(err, ErrUnknownOutcome) {
		return err
	}
	return nil
}

func positionRequest(t target, method, consumer string, replay replay) (request, error) {
	name, err := segment("consumer", consumer)
	return t.request(method, "/positions/"+name, replay), err
}

func expectPosition(req request, expected uint64) request {
	if expected == NoPosition {
		return req.with("expected_position", "none")
	}
	return req.withUint("expected_position", expected)
}

func storePosition(ctx context.Context, t target, req request, offset uint64) error {
	_, err := t.askOffset(ctx, req.withJSON(object{"offset": offset}))
	return err
}
