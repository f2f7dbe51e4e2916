using System.Globalization;
using System.Text.Json;

namespace Barelog.Adapter;

/// <summary>The fields of a call.</summary>
internal readonly struct Arguments(JsonElement json)
{
    public string Operation => Text("op");

    public string? OptionalText(string name) =>
        json.TryGetProperty(name, out var field) && field.ValueKind is not JsonValueKind.Null ? field.ToString() : null;

    public string Text(string name) => OptionalText(name) ?? throw new KeyNotFoundException($"The call has no {name}.");

    public long? OptionalNumber(string name) => OptionalText(name) is null ? null : Number(name);

    public long Number(string name) => long.Parse(Text(name), CultureInfo.InvariantCulture);

    public bool Flag(string name) => json.TryGetProperty(name, out var field) && field.ValueKind is JsonValueKind.True;

    public byte[] Bytes(string name) => json.GetProperty(name).GetBytesFromBase64();

    public IEnumerable<JsonElement> Items(string name) => json.GetProperty(name).EnumerateArray();

    public TimeSpan? Milliseconds(string name) =>
        OptionalNumber(name) is { } count ? TimeSpan.FromTicks(count * TimeSpan.TicksPerMillisecond) : null;

    public DateTimeOffset? Time(string name) =>
        OptionalNumber(name) is { } count ? DateTimeOffset.UnixEpoch.AddTicks(count * TimeSpan.TicksPerMicrosecond) : null;
}
