#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Payloads, as DUMP gives them and RESTORE takes them.
namespace keyway {

// Every supported server reads this version of the format.
inline constexpr uint16_t kCommonPayloadVersion = 9;

// Appends the payload of a string of less than 4 GiB.
void AppendStringPayload(std::string& out, std::string_view value,
                         uint16_t version = kCommonPayloadVersion);

// Throws Error if it is too short to have one.
uint16_t PayloadVersion(std::string_view payload);

// Whether its first byte shows it to be no stream, and to have no fields that expire.
bool IsPlainPayload(std::string_view payload);

}  // namespace keyway
