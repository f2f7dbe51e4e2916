package barelog

import (
	"cmp"
	"encoding/json"
)

// A refusal is the body of a server's error.
type refusal struct {
	Outcome        string `json:"outcome"`
	Code           string `json:"code"`
	Message        string `json:"message"`
	PrimaryAddress string `json:"primary_address"`
	NextOffset     uint64 `json:"next_offset"`
	FirstOffset    uint64 `json:"first_offset"`
	Position       uint64 `json:"position"`
}

var kindOfCode = map[string]Kind{
	"bad_request":     ErrInvalid,
	"busy":            ErrBusy,
	"conflict":        ErrConflict,
	"damaged":         ErrDamaged,
	"forbidden":       ErrUnauthorized,
	"full":            ErrFull,
	"no_answer":       ErrNoAnswer,
	"no_partition":    ErrNoPartition,
	"no_position":     ErrNoPosition,
	"no_record":       ErrNoRecord,
	"not_primary":     ErrUnavailable,
	"out_of_range":    ErrOutOfRange,
	"session_gone":    ErrSessionGone,
	"too_large":       ErrTooLarge,
	"too_slow":        ErrUnavailable,
	"trimmed":         ErrTrimmed,
	"unauthorized":    ErrUnauthorized,
	"unavailable":     ErrUnavailable,
	"wrong_offset":    ErrWrongOffset,
	"wrong_partition": ErrWrongPartition,
	"wrong_position":  ErrWrongPosition,
}

func parseRefusal(body []byte) (r refusal, ok bool) {
	r.Position = NoPosition
	ok = json.Unmarshal(body, &r) == nil && r.Outcome != "" && r.Code != ""
	return r, ok
}

func (r refusal) toError() *Error {
	e := &Error{Kind: cmp.Or(kindOfCode[r.Code], ErrOther), message: cmp.Or(r.Message, r.Code)}
	switch e.Kind {
	case ErrWrongOffset, ErrOutOfRange:
		e.NextOffset = r.NextOffset
	case ErrTrimmed:
		e.FirstOffset = r.FirstOffset
	case ErrWrongPosition:
		e.Position = r.Position
	case ErrDamaged:
		e.LostUntil = r.NextOffset
	}
	return e
}
