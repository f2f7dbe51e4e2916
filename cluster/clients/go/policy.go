package barelog

import (
	"math"
	"time"
)

// A Policy is a partition's limits and compression. The zero value keeps everything, as it is.
type Policy struct {
	// MaxAge, unless it is zero, drops records that are older. It is rounded up to milliseconds.
	MaxAge time.Duration
	// MaxBytes, unless it is zero, drops the oldest records while the others have this many bytes.
	MaxBytes uint64
	// Compression is how each node stores new records.
	Compression Compression
}

// Compression is a way to store records. They travel uncompressed.
type Compression string

// The compressions of this release.
const (
	CompressionNone Compression = ""     // Records are stored as they are.
	CompressionLZ4  Compression = "lz4"  // The faster.
	CompressionZstd Compression = "zstd" // The smaller.
)

func (p Policy) encode() (object, error) {
	if p.MaxAge < 0 {
		return nil, errorf(ErrInvalid, "the policy's MaxAge is negative; leave it zero for no limit")
	}
	fields := object{}
	if p.MaxAge > 0 {
		fields["max_age_ms"] = ceilMillis(p.MaxAge)
	}
	if p.MaxBytes > 0 {
		fields["max_bytes"] = p.MaxBytes
	}
	if p.Compression != CompressionNone {
		fields["compression"] = string(p.Compression)
	}
	return fields, nil
}

type policyJSON struct {
	MaxAgeMS    uint64      `json:"max_age_ms"`
	MaxBytes    uint64      `json:"max_bytes"`
	Compression Compression `json:"compression"`
}

func (p policyJSON) policy() Policy {
	if p.Compression == "none" {
		p.Compression = CompressionNone
	}
	// A Duration ends at 292 years.
	age := time.Duration(min(p.MaxAgeMS, uint64(math.MaxInt64/time.Millisecond))) * time.Millisecond
	return Policy{MaxAge: age, MaxBytes: p.MaxBytes, Compression: p.Compression}
}
