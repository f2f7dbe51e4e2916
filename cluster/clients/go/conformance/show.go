package main

import (
	"cmp"
	"errors"
	"log"

	"barelog"
)

type object = map[string]any

func showError(err error) object {
	e, ok := errors.AsType[*barelog.Error](err)
	if !ok {
		log.Fatalf("%v is not a *barelog.Error", err)
	}
	shown := object{"kind": e.Kind, "unknown": errors.Is(err, barelog.ErrUnknownOutcome), "message": err.Error()}
	switch e.Kind {
	case barelog.ErrCanceled:
		shown["kind"] = "cancelled"
	case barelog.ErrWrongOffset, barelog.ErrOutOfRange:
		shown["next_offset"] = e.NextOffset
	case barelog.ErrTrimmed:
		shown["first_offset"] = e.FirstOffset
	case barelog.ErrWrongPosition:
		shown["position"] = nullIf(barelog.NoPosition, e.Position)
	case barelog.ErrDamaged:
		shown["lost_until"] = nullIf(0, e.LostUntil)
	}
	return shown
}

func showRecords(records []barelog.Record) []object {
	shown := make([]object, len(records))
	for i, r := range records {
		shown[i] = object{"offset": r.Offset, "time": r.Time.UnixMicro(), "data": r.Data}
	}
	return shown
}

func showDetails(d barelog.PartitionDetails) object {
	policy := object{
		"max_age_ms":  nullIf(0, d.Policy.MaxAge.Milliseconds()),
		"max_bytes":   nullIf(0, d.Policy.MaxBytes),
		"compression": cmp.Or(d.Policy.Compression, "none"),
	}
	return object{
		"id": d.ID, "first_offset": d.FirstOffset, "next_offset": d.NextOffset,
		"policy": policy, "positions": d.Positions,
	}
}

func nullIf[T comparable](absent, value T) any {
	if value == absent {
		return nil
	}
	return value
}
