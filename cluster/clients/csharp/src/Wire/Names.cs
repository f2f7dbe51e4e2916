using System.Globalization;
using System.Runtime.CompilerServices;
using System.Text;

namespace Barelog.Client.Wire;

/// <summary>Puts names into URLs.</summary>
internal static class Names
{
    private const int MaxBytes = 255;

    // The default encoding would turn different lone surrogates into one name.
    private static readonly UTF8Encoding s_strict = new(encoderShouldEmitUTF8Identifier: false, throwOnInvalidBytes: true);

    public static string Segment(string name, [CallerArgumentExpression(nameof(name))] string? parameter = null)
    {
        ArgumentNullException.ThrowIfNull(name, parameter);
        var length = s_strict.GetByteCount(name);
        return length is >= 1 and <= MaxBytes
            ? Escape(name)
            : throw new ArgumentException($"A name has 1 to {MaxBytes} bytes of UTF-8, and this one has {length}.", parameter);
    }

    public static string Escape(string text)
    {
        var escaped = new StringBuilder(text.Length);
        foreach (var code in s_strict.GetBytes(text))
        {
            if (char.IsAsciiLetterOrDigit((char)code) || (char)code is '-' or '_')
            {
                escaped.Append((char)code);
            }
            else
            {
                escaped.Append(CultureInfo.InvariantCulture, $"%{code:X2}");
            }
        }

        return escaped.ToString();
    }
}
