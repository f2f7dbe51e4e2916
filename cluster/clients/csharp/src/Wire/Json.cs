using System.Text.Json;

namespace Barelog.Client.Wire;

/// <summary>Reads JSON strictly, and without reflection, so that trimmed programs work too.</summary>
internal static class Json
{
    public static T Read<T>(ReadOnlyMemory<byte> body, Func<JsonElement, T> read)
    {
        using var document = JsonDocument.Parse(body);
        return read(document.RootElement);
    }

    /// <summary>Whether this is how <see cref="Read"/> says that a body has the wrong shape.</summary>
    public static bool IsMalformed(Exception error) =>
        error is JsonException or InvalidOperationException or FormatException;

    public static JsonElement? Optional(this JsonElement parent, string name) =>
        parent.TryGetProperty(name, out var field) && field.ValueKind is not JsonValueKind.Null ? field : null;

    public static JsonElement Field(this JsonElement parent, string name) =>
        parent.Optional(name) ?? throw new JsonException($"The field \"{name}\" is missing.");

    public static string Text(this JsonElement value) => value.GetString() ?? throw new JsonException("A string is null.");

    public static T[] Items<T>(this JsonElement array, Func<JsonElement, T> read) => array.EnumerateArray().Select(read).ToArray();
}
