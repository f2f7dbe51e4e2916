using System.Text.Json;
using System.Text.Json.Nodes;

namespace Barelog.Client.Wire;

/// <summary>The JSON of a policy.</summary>
internal static class PolicyCodec
{
    public static JsonObject Encode(PartitionPolicy policy)
    {
        ArgumentNullException.ThrowIfNull(policy);
        if (policy.MaxAge < TimeSpan.Zero || policy.MaxBytes < 0)
        {
            throw new ArgumentException("A limit cannot be negative. Use null for none.", nameof(policy));
        }

        return new()
        {
            ["max_age_ms"] = policy.MaxAge is { } age ? (long)Math.Ceiling((decimal)age.Ticks / TimeSpan.TicksPerMillisecond) : null,
            ["max_bytes"] = policy.MaxBytes,
            ["compression"] = policy.Compression switch
            {
                Compression.None => "none",
                Compression.Lz4 => "lz4",
                Compression.Zstd => "zstd",
                _ => throw new ArgumentException("The compression must be None, Lz4 or Zstd.", nameof(policy)),
            },
        };
    }

    /// <summary>Limits that .NET's types cannot hold become the largest that they can.</summary>
    public static PartitionPolicy Decode(JsonElement policy) => new()
    {
        MaxAge = policy.Optional("max_age_ms") is { } age
            ? TimeSpan.FromTicks(long.CreateSaturating((UInt128)age.GetUInt64() * TimeSpan.TicksPerMillisecond))
            : null,
        MaxBytes = policy.Optional("max_bytes") is { } bytes ? long.CreateSaturating(bytes.GetUInt64()) : null,
        Compression = policy.Optional("compression")?.Text() switch
        {
            null or "none" => Compression.None,
            "lz4" => Compression.Lz4,
            "zstd" => Compression.Zstd,
            _ => Compression.Other,
        },
    };
}
